//! Makes the stages of a model for the shapes that its runs meet, and keeps the latest.
//!
//! `lower` takes a stage all the way: it lowers, optimizes, partitions and compiles. It leaves a [`Template`], from which
//! `resize` gets the same stage for most other sizes at a small part of the cost.

mod backends;
mod composites;
mod deferred;
mod evaluate;
mod lists;
mod lower;
mod resize;
mod stage;

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use armnn_plugin_api::Shape;
use evaluate::Evaluator;
use resize::Template;
pub(super) use stage::Stage;

use super::recent::Recent;
use super::values::Values;
use crate::memory::TensorHandleFactoryRegistry;
use crate::partition::Backends;
use crate::{LoadOptions, Model, Result, Runtime};

/// The templates that are kept for each place at which a stage starts.
const TEMPLATES_KEPT: usize = 8;

pub(super) struct Compiler {
    pub(super) runtime: Runtime,
    pub(super) model: Model,
    pub(super) options: LoadOptions,
    pub(super) registry: TensorHandleFactoryRegistry,
    backends: Backends,
    /// How many the optimizer has made.
    rewrites: AtomicUsize,
    evaluator: Evaluator,
    /// It is never held while anything is compiled or freed.
    kept: Mutex<HashMap<StageStart, Kept>>,
    /// The address of the body that last asked for a stage.
    latest_body: AtomicUsize,
}

/// The address of a model's body, since models nest, and a step of it.
type StageStart = (usize, usize);

/// What is kept for one place at which a stage starts.
struct Kept {
    stages: Recent<Arc<Stage>>,
    templates: Recent<Arc<Template>>,
    /// By the shapes of the model's inputs, a lock that is held while a stage is made for them.
    turns: Vec<(Vec<Shape>, Weak<Mutex<()>>)>,
}

impl Compiler {
    pub(super) fn new(runtime: &Runtime, model: &Model, options: &LoadOptions) -> Result<Self> {
        let backends = backends::open(runtime, model, options)?;
        Ok(Self {
            runtime: runtime.clone(),
            model: model.clone(),
            options: options.clone(),
            registry: TensorHandleFactoryRegistry::new(&backends.devices),
            evaluator: Evaluator::new(runtime, &backends.devices, &options.limits),
            backends,
            rewrites: AtomicUsize::new(0),
            kept: Mutex::default(),
            latest_body: AtomicUsize::new(0),
        })
    }

    /// The stage that starts at step `start` and suits `values`, made now if no run has needed it lately.
    pub(super) fn stage(&self, values: &Values<'_>, start: usize) -> Result<Arc<Stage>> {
        let place = (std::ptr::from_ref(values.body).addr(), start);
        self.latest_body.store(place.0, Ordering::Relaxed);
        let suitable = |kept: &mut Kept| kept.stages.find(|stage| stage.suits(values)).cloned();
        if let Some(stage) = self.with_kept(place, suitable) {
            return Ok(stage);
        }
        // Threads that meet the same new shapes together share the work. No other thread waits.
        let shapes = values.input_shapes();
        let turn = self.with_kept(place, |kept| kept.turn(shapes));
        let _turn = lock(&turn);
        if let Some(stage) = self.with_kept(place, suitable) {
            return Ok(stage);
        }

        let stage = match self.resize(place, values) {
            Some(stage) => stage,
            None => {
                let (stage, template) = lower::compile_stage(self, values, start)?;
                if stage.end == start {
                    // At load time, the very first step may need data. An empty stage would suit every run, and never advance.
                    return Ok(stage);
                }
                if let Some(template) = template {
                    self.with_kept(place, |kept| kept.templates.insert(Arc::new(template), 1));
                }
                stage
            }
        };
        self.with_kept(place, |kept| {
            kept.stages.insert(stage.clone(), stage.cost())
        });
        Ok(stage)
    }

    /// For each place at which a stage starts, the one that was made or fetched last. The outermost model's come first.
    pub(super) fn latest_stages(&self) -> Vec<Arc<Stage>> {
        let kept = lock(&self.kept);
        // A straight model nests no other, so further bodies are variants of it. Each stands for the whole.
        let whole = (self.model.is_straight()).then(|| self.latest_body.load(Ordering::Relaxed));
        let mut stages: Vec<_> = (kept.iter())
            .filter(|&(&(body, _), _)| whole.is_none_or(|whole| body == whole))
            .filter_map(|(&place, kept)| Some((place, kept.stages.latest()?.clone())))
            .collect();
        let outermost = Arc::as_ptr(&self.model.0).addr();
        stages.sort_by_key(|&((body, step), _)| (body != outermost, body, step));
        stages.into_iter().map(|(_, stage)| stage).collect()
    }

    fn resize(&self, place: StageStart, values: &Values<'_>) -> Option<Arc<Stage>> {
        let mut templates: Vec<_> =
            self.with_kept(place, |kept| kept.templates.iter().cloned().collect());
        // A template fails late if the optimizer weighed its sizes differently, which the nearest is least likely to have done.
        templates.sort_by_cached_key(|template| template.distance(values));
        templates.iter().find_map(|template| {
            let stage = template.resize(self, values)?;
            self.with_kept(place, |kept| {
                kept.templates.find(|own| Arc::ptr_eq(own, template));
            });
            Some(Arc::new(stage))
        })
    }

    /// The result is dropped after the lock, so it can take along what is evicted.
    fn with_kept<T>(&self, place: StageStart, action: impl FnOnce(&mut Kept) -> T) -> T {
        action(lock(&self.kept).entry(place).or_insert_with(Kept::new))
    }
}

impl Kept {
    fn new() -> Self {
        Self {
            stages: Recent::new(Stage::BUDGET),
            templates: Recent::new(TEMPLATES_KEPT),
            turns: Vec::new(),
        }
    }

    fn turn(&mut self, shapes: Vec<Shape>) -> Arc<Mutex<()>> {
        self.turns.retain(|(_, turn)| turn.strong_count() > 0);
        let taken = self.turns.iter().find(|(own, _)| *own == shapes);
        taken
            .and_then(|(_, turn)| turn.upgrade())
            .unwrap_or_else(|| {
                let turn = Arc::default();
                self.turns.push((shapes, Arc::downgrade(&turn)));
                turn
            })
    }
}

/// All that is behind these locks stays consistent if a holder panics.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
