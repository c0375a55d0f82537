//! The generated cases. Each generator draws a layer's inputs, builds it, and works out its result from its definition.

mod attention;
mod blocks;
mod boundaries;
mod conversions;
mod detection;
mod elementwise;
mod extremes;
mod failures;
mod fusions;
mod graphs;
mod indexing;
mod movement;
mod normalizations;
mod products;
mod recurrent;
mod reductions;
mod sampling;
mod spatial;
mod structure;
mod thresholds;
mod ties;
mod windows;

use std::sync::Arc;

use armnn::DataType;

use crate::case::Mechanism;
use crate::draw::{Draw, Result};
use crate::kind::Kind;

/// The cases for each variant and type.
pub(crate) const TURNS: usize = 14;

pub(crate) type Generator = Arc<dyn Fn(&mut Draw) -> Result + Send + Sync>;

/// The cases of one variant of a layer.
pub(crate) struct Family {
    pub(crate) layer: &'static str,
    pub(crate) variant: String,
    pub(crate) kinds: Vec<Kind>,
    pub(crate) turns: usize,
    pub(crate) generator: Generator,
}

#[derive(Default)]
struct Families(Vec<Family>);

impl Families {
    fn add(
        &mut self,
        layer: &'static str,
        kinds: &[&[Kind]],
        generator: impl Fn(&mut Draw) -> Result + Send + Sync + 'static,
    ) -> &mut Family {
        self.0.push(Family {
            layer,
            variant: String::new(),
            kinds: kinds.concat(),
            turns: TURNS,
            generator: Arc::new(generator),
        });
        self.0.last_mut().expect("it was just added")
    }
}

impl Family {
    fn variant(&mut self, name: impl std::fmt::Debug) -> &mut Self {
        self.variant = format!("{name:?}").trim_matches('"').into();
        self
    }

    /// Gives a quarter of its f32 cases [`Mechanism::Isolation`].
    fn isolated(&mut self) -> &mut Self {
        let generator = self.generator.clone();
        self.generator = Arc::new(move |d| {
            let mut case = generator(d)?;
            if d.kind.data_type == DataType::F32 && d.turn % 4 == 1 && d.stretch.is_none() {
                case.mechanism = Mechanism::Isolation(d.number(0..=1 << 30));
            }
            Ok(case)
        });
        self
    }

    /// For layers with many attributes.
    fn times(&mut self, factor: usize) {
        self.turns *= factor;
    }
}

pub(crate) fn families() -> Vec<Family> {
    let mut families = Families::default();
    let groups = [
        elementwise::add,
        conversions::add,
        products::add,
        spatial::add,
        sampling::add,
        reductions::add,
        normalizations::add,
        movement::add,
        indexing::add,
        recurrent::add,
        attention::add,
        blocks::add,
        detection::add,
        structure::add,
        graphs::add,
        extremes::add,
        fusions::add,
        windows::add,
        thresholds::add,
        ties::add,
        failures::add,
        boundaries::add,
    ];
    groups.into_iter().for_each(|add| add(&mut families));
    families.0
}
