//! Loads models onto backends, and runs them.
//!
//! A [`LoadedNetwork`] cuts a model into *stages*: runs of steps whose shapes all follow from what is known when the
//! stage starts. Most models are one stage. `compile` makes a *plan* for a stage and a set of shapes. `frame` runs a model
//! stage by stage, and asks `compile` for the plans that it lacks.

mod cancel;
mod compile;
mod core_speeds;
mod debug;
mod frame;
mod limits;
mod network;
mod options;
mod placement;
mod plan;
mod profile;
mod recent;
mod summary;
mod threads;
mod values;
mod working_memory;

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use armnn_plugin_api::abi::EntryPoint;
pub use cancel::Canceller;
pub use debug::NodeResult;
pub use limits::{Limit, Limits};
pub use network::LoadedNetwork;
pub use options::LoadOptions;
pub use placement::{PlacedNode, Placement};
pub use profile::ProfileEvent;
pub use summary::Summary;
use threads::Pool;
pub(crate) use working_memory::Completion;
pub use working_memory::{Outputs, WorkingMemory};

use crate::backend::{self, Cache, Device, Found, Plugin};
use crate::{BackendInfo, Error, Model, ProgramCache, ProgramCacheReport, Rejection, Result};

/// The backends that were found, and the threads that they share. Cloning it is cheap.
#[derive(Clone)]
pub struct Runtime(Arc<Shared>);

struct Shared {
    found: Found,
    /// By backend id, as are the devices.
    options: HashMap<String, Vec<(String, String)>>,
    /// A backend is opened when it is first asked for.
    devices: Mutex<HashMap<String, Arc<Device>>>,
    cache: Option<Arc<Cache>>,
    pool: Pool,
    fast_math: bool,
}

/// Says where a [`Runtime`] finds backends, and how it runs them.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct RuntimeBuilder {
    paths: Vec<PathBuf>,
    skip_usual_places: bool,
    neighbour: Option<PathBuf>,
    built_ins: Vec<EntryPoint>,
    options: Vec<(String, String, String)>,
    fast_math: bool,
    threads: usize,
    program_cache: ProgramCache,
    max_program_cache_bytes: Option<u64>,
}

/// The option by which a backend learns of [`RuntimeBuilder::fast_math`].
const FAST_MATH: &str = "fast-math";

impl RuntimeBuilder {
    /// Adds a backend library, or a folder of `*_backend.so` files. These come first, in order; then the folders in
    /// `ARMNN_BACKEND_PATH`, the program's own folder and the built-ins. The first backend of each id wins.
    pub fn backend_path(mut self, path: impl Into<PathBuf>) -> Self {
        self.paths.push(path.into());
        self
    }

    /// Searches the folder that holds this file, in place of the program's. A library that other programs load passes
    /// its own [`library_path`](crate::library_path).
    pub fn search_beside(mut self, file: impl Into<PathBuf>) -> Self {
        self.neighbour = Some(file.into());
        self
    }

    /// Leaves out `ARMNN_BACKEND_PATH` and the program's folder.
    pub fn skip_usual_places(mut self) -> Self {
        self.skip_usual_places = true;
        self
    }

    /// Adds backends that are linked into the program.
    pub fn built_ins(mut self, entries: impl IntoIterator<Item = EntryPoint>) -> Self {
        self.built_ins.extend(entries);
        self
    }

    /// Sets one of a backend's options.
    pub fn backend_option(
        mut self,
        id: impl Into<String>,
        key: impl Into<String>,
        value: impl Into<String>,
    ) -> Self {
        self.options.push((id.into(), key.into(), value.into()));
        self
    }

    /// Lets backends use faster float kernels that round more, or that let an output depend on inputs that its definition does
    /// not read. It is off by default. It sets the option `fast-math` of each backend that has one, unless
    /// [`backend_option`](Self::backend_option) sets that.
    pub fn fast_math(mut self, enable: bool) -> Self {
        self.fast_math = enable;
        self
    }

    /// The most threads that work on one run. Zero, the default, means the cores that this process may use.
    pub fn threads(mut self, count: usize) -> Self {
        self.threads = count;
        self
    }

    /// Where compiled programs are kept for later processes, by the backends that can save them.
    pub fn program_cache(mut self, cache: ProgramCache) -> Self {
        self.program_cache = cache;
        self
    }

    /// Bounds the [`program_cache`](Self::program_cache), from which the least recently used programs are deleted. The
    /// default is [`ProgramCache::DEFAULT_MAX_BYTES`].
    pub fn max_program_cache_bytes(mut self, bytes: u64) -> Self {
        self.max_program_cache_bytes = Some(bytes);
        self
    }

    /// Finds the backends. None is opened yet.
    pub fn build(self) -> Result<Runtime> {
        let found = backend::discover(
            &self.paths,
            !self.skip_usual_places,
            self.neighbour.as_deref(),
            &self.built_ins,
        )?;
        let mut options: HashMap<_, Vec<_>> = HashMap::new();
        for info in found.plugins.iter().map(|plugin| &plugin.info) {
            if self.fast_math && info.options.iter().any(|option| option.key == FAST_MATH) {
                options.insert(info.id.clone(), vec![(FAST_MATH.into(), "true".into())]);
            }
        }
        for (id, key, value) in self.options {
            let info = &find(&found, &id)?.info;
            let keys = info.options.iter().map(|option| &option.key);
            if !keys.clone().any(|known| *known == key) {
                return Err(Error::unknown_name(
                    &format!("{} option", info.id),
                    &key,
                    keys,
                ));
            }
            options
                .entry(info.id.clone())
                .or_default()
                .push((key, value));
        }
        let threads =
            NonZeroUsize::new(self.threads).or_else(|| std::thread::available_parallelism().ok());
        let pool = Pool::new(threads.map_or(1, NonZeroUsize::get))?;
        let max_cache_bytes = self
            .max_program_cache_bytes
            .unwrap_or(ProgramCache::DEFAULT_MAX_BYTES);
        Ok(Runtime(Arc::new(Shared {
            found,
            options,
            devices: Mutex::default(),
            cache: Cache::new(self.program_cache, max_cache_bytes).map(Arc::new),
            pool,
            fast_math: self.fast_math,
        })))
    }
}

impl Runtime {
    /// Starts to describe a runtime.
    pub fn builder() -> RuntimeBuilder {
        RuntimeBuilder::default()
    }

    /// The backends that were found, each id once.
    pub fn backends(&self) -> impl Iterator<Item = &BackendInfo> {
        self.0.found.plugins.iter().map(|plugin| &plugin.info)
    }

    /// The libraries that gave no backend.
    pub fn rejected(&self) -> &[Rejection] {
        &self.0.found.rejected
    }

    /// The most threads that work on one run.
    pub fn threads(&self) -> usize {
        self.0.pool.limit
    }

    /// The options that the backend with this id is opened with, as keys and values. The last setting of a key wins.
    pub fn backend_options(&self, id: &str) -> &[(String, String)] {
        self.0.options.get(id).map_or(&[], Vec::as_slice)
    }

    /// How many programs its networks have restored and saved, and what went wrong with that.
    pub fn program_cache_report(&self) -> ProgramCacheReport {
        let report = self.0.cache.as_ref().map(|cache| cache.report().clone());
        report.unwrap_or_default()
    }

    /// Opens a backend, and says what it runs on.
    pub fn device_name(&self, id: &str) -> Result<String> {
        Ok(self.open(id)?.name.clone())
    }

    /// Loads a model onto the default backends.
    pub fn load(&self, model: &Model) -> Result<LoadedNetwork> {
        self.load_with(model, &LoadOptions::default())
    }

    /// Loads a model. If its inputs' shapes are known, it is compiled now, up to any shape or branch that depends on
    /// data; the rest is compiled when a run first needs it.
    pub fn load_with(&self, model: &Model, options: &LoadOptions) -> Result<LoadedNetwork> {
        LoadedNetwork::new(self, model, options)
    }

    fn open(&self, id: &str) -> Result<Arc<Device>> {
        let plugin = find(&self.0.found, id)?;
        let id = &plugin.info.id;
        let mut devices = self
            .0
            .devices
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if let Some(device) = devices.get(id) {
            return Ok(device.clone());
        }
        let options = self.backend_options(id);
        let device =
            Arc::new(plugin.open(self.0.pool.threads(), options, self.0.cache.as_ref())?);
        tracing::info!("{id} runs on {}", device.name);
        devices.insert(id.clone(), device.clone());
        Ok(device)
    }
}

fn find<'a>(found: &'a Found, name: &str) -> Result<&'a Arc<Plugin>> {
    let plugins = || found.plugins.iter();
    plugins()
        .find(|plugin| plugin.info.id == name)
        .or_else(|| plugins().find(|plugin| plugin.info.aliases.iter().any(|alias| alias == name)))
        .ok_or_else(|| {
            Error::unknown_name("backend", name, plugins().map(|plugin| &plugin.info.id))
        })
}
