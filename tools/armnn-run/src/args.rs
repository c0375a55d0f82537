//! The command line.

use std::path::{Path, PathBuf};

use armnn::{Config, Limits, LoadOptions, Runtime, RuntimeBuilder};
use clap::{ArgAction, Args, Parser, Subcommand, value_parser};

/// Runs a neural-network model.
#[derive(Parser)]
#[command(
    version,
    args_conflicts_with_subcommands = true,
    subcommand_negates_reqs = true,
    after_help = "\
Examples:
  armnn-run -m model.tflite -d input.npy -w output.npy
  armnn-run -m model.tflite -d input.npy --top 3 --labels labels.txt
  armnn-run -m model.tflite -N -I 100 --warmup 10 --json -
  armnn-run backends"
)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Option<Command>,

    #[command(flatten)]
    pub(crate) run: RunArgs,

    /// Logs more: once for progress, twice for each decision.
    #[arg(long, action = ArgAction::Count, global = true)]
    pub(crate) verbose: u8,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Lists the backends that are found, and the libraries that are rejected.
    Backends(CommonArgs),
}

#[derive(Args)]
pub(crate) struct RunArgs {
    /// The model file.
    #[arg(short, long = "model-path", value_name = "MODEL", required = true)]
    pub(crate) model: Option<PathBuf>,

    /// The entry point to run, in a TFLite file that has several.
    #[arg(long, value_name = "KEY")]
    pub(crate) signature: Option<String>,

    /// The whole list of backends, in order of preference. [default: CpuAcc,CpuRef]
    #[arg(short, long, value_name = "ID,...", value_delimiter = ',')]
    compute: Vec<String>,

    /// A file for each input, in the model's order: .npy, or numbers as text. [default: zeros]
    #[arg(short = 'd', long = "input-tensor-data", value_name = "FILE,...", value_delimiter = ',')]
    pub(crate) inputs: Vec<PathBuf>,

    /// A file for each output, in the model's order: .npy, or else text.
    #[arg(short = 'w', long = "write-outputs-to-file", value_name = "FILE,...", value_delimiter = ',')]
    pub(crate) outputs: Vec<PathBuf>,

    /// Does not print tensors.
    #[arg(short = 'N', long)]
    pub(crate) do_not_print_output: bool,

    /// Prints the K best classes of each output in place of its values.
    #[arg(long, value_name = "K", value_parser = value_parser!(u32).range(1..))]
    pub(crate) top: Option<u32>,

    /// The names of the classes, one on each line.
    #[arg(long, value_name = "FILE", requires = "top")]
    pub(crate) labels: Option<PathBuf>,

    /// The number of timed runs. Each starts from reset state.
    #[arg(short = 'I', long, value_name = "RUNS", default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    pub(crate) iterations: u32,

    /// Runs before the timed ones.
    #[arg(long, value_name = "RUNS", default_value_t = 0)]
    pub(crate) warmup: u32,

    /// The threads for each run, or 0 for the cores that are available.
    #[arg(long, value_name = "N")]
    pub(crate) number_of_threads: Option<usize>,

    /// Turns off every rewrite that the model can run without.
    #[arg(long)]
    no_optimize: bool,

    /// Stops the optimizer after N rewrites, to find by bisection one that does harm. `--verbose` twice names each.
    #[arg(long, value_name = "N", conflicts_with = "no_optimize")]
    max_rewrites: Option<usize>,

    /// Stores weights and intermediate tensors as f16, if the first backend computes on that.
    #[arg(long)]
    fp16_turbo_mode: bool,

    /// Fails the run if a loop in the model takes more turns than this.
    #[arg(long, value_name = "TURNS", default_value_t = Limits::default().loop_turns)]
    loop_limit: usize,

    /// Runs a node on this backend or not at all.
    #[arg(long = "pin", value_name = "NODE=ID", value_parser = parse_pin)]
    pins: Vec<(String, String)>,

    /// Times each kernel and copy, for a table and for the JSON report.
    #[arg(short = 'e', long, visible_alias = "event-based-profiling")]
    pub(crate) profile: bool,

    /// Writes those timings as a trace that Perfetto opens.
    #[arg(long, value_name = "FILE")]
    pub(crate) trace: Option<PathBuf>,

    /// Writes the optimized graph, with its backends and partitions, for Graphviz.
    #[arg(long, value_name = "FILE")]
    pub(crate) dot: Option<PathBuf>,

    #[command(flatten)]
    pub(crate) common: CommonArgs,
}

impl RunArgs {
    pub(crate) fn load_options(&self, config: &Config) -> LoadOptions {
        let mut options = config.load_options().optimize(!self.no_optimize).reduce_to_f16(self.fp16_turbo_mode);
        let mut limits = Limits::default();
        limits.loop_turns = self.loop_limit;
        options = options.limits(limits);
        if !self.compute.is_empty() {
            options = options.backends(&self.compute);
        }
        let options = self.max_rewrites.into_iter().fold(options, LoadOptions::max_rewrites);
        self.pins.iter().fold(options, |options, (node, id)| options.pin(node, id))
    }
}

#[derive(Args)]
pub(crate) struct CommonArgs {
    /// A TOML file of settings, which flags override.
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// A folder to search for backends before the usual places.
    #[arg(short = 'b', long = "dynamic-backends-path", value_name = "DIR")]
    backend_folders: Vec<PathBuf>,

    /// Sets an option of a backend. `armnn-run backends` lists them.
    #[arg(long = "backend-option", value_name = "ID.KEY=VALUE", value_parser = parse_backend_option)]
    backend_options: Vec<[String; 3]>,

    /// Writes a report as JSON. With `-`, it goes to standard output, and nothing else does.
    #[arg(long, value_name = "FILE")]
    pub(crate) json: Option<PathBuf>,
}

impl CommonArgs {
    pub(crate) fn config(&self) -> armnn::Result<Config> {
        self.config.as_ref().map_or(Ok(Config::default()), Config::from_file)
    }

    /// The first folder to have a backend wins, and the last setting of an option.
    pub(crate) fn runtime(&self, config: &Config) -> RuntimeBuilder {
        let builder =
            config.runtime(self.backend_folders.iter().fold(Runtime::builder(), RuntimeBuilder::backend_path));
        #[cfg(feature = "bundle")]
        let builder = builder.built_ins(armnn_bundle::backends());
        self.backend_options.iter().fold(builder, |builder, [id, key, value]| builder.backend_option(id, key, value))
    }

    pub(crate) fn json_takes_stdout(&self) -> bool {
        self.json.as_deref() == Some(Path::new("-"))
    }
}

fn parse_pin(text: &str) -> Result<(String, String), &'static str> {
    text.rsplit_once('=').map(|(node, id)| (node.into(), id.into())).ok_or("expected NODE=ID")
}

fn parse_backend_option(text: &str) -> Result<[String; 3], &'static str> {
    let parts = text.split_once('=').and_then(|(name, value)| Some((name.split_once('.')?, value)));
    let ((id, key), value) = parts.ok_or("expected ID.KEY=VALUE")?;
    Ok([id, key, value].map(str::to_owned))
}
