//! What Linux says about the cores that this process may use: their designs and their caches.

use std::fs::{read_dir, read_to_string};
use std::path::Path;

/// A core counts on no more of the caches that lie beyond L2.
const MAX_KIB_WITH_L3: usize = 2048;
/// For systems that give no sizes. These are usual for such cores.
const DEFAULT_IN_ORDER_KIB: usize = 256;
const DEFAULT_KIB: usize = 1024;

/// The in-order designs that have loops of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pipeline {
    A53,
    A55,
}

impl Pipeline {
    /// From two fields of a core's MIDR register.
    fn of(implementer: u32, part: u32) -> Option<Self> {
        const ARM: u32 = 0x41;
        const QUALCOMM: u32 = 0x51;
        match (implementer, part) {
            // The A53, the A35, and Kryo 2xx Silver.
            (ARM, 0xD03 | 0xD04) | (QUALCOMM, 0x801) => Some(Self::A53),
            // The A55, and Kryo 3xx and 4xx Silver.
            (ARM, 0xD05) | (QUALCOMM, 0x803 | 0x805) => Some(Self::A55),
            _ => None,
        }
    }
}

pub(crate) struct Core {
    /// As the system numbers it.
    pub(crate) number: usize,
    /// `None` for any other design.
    pub(crate) pipeline: Option<Pipeline>,
    /// Those beyond L1.
    caches: Vec<Cache>,
}

struct Cache {
    level: usize,
    kib: usize,
    /// The cores that share it.
    cores: Vec<usize>,
}

pub(crate) struct Processor {
    /// The in-order ones come last. It is empty where the system says nothing.
    pub(crate) cores: Vec<Core>,
}

impl Processor {
    #[cfg(target_arch = "aarch64")]
    pub(crate) fn own() -> &'static Self {
        static OWN: std::sync::LazyLock<Processor> =
            std::sync::LazyLock::new(|| Processor::read(Path::new("/")));
        &OWN
    }

    /// `root` has `proc` and `sys`.
    fn read(root: &Path) -> Self {
        let text = |path: &str| read_to_string(root.join(path)).unwrap_or_default();
        let allowed = field(&text("proc/self/status"), "Cpus_allowed_list").and_then(core_list);
        let core = |record: &str| {
            let number = field(record, "processor")?.parse().ok()?;
            let hex = |key| u32::from_str_radix(field(record, key)?.strip_prefix("0x")?, 16).ok();
            let midr = hex("CPU implementer").zip(hex("CPU part"));
            let caches = root.join(format!("sys/devices/system/cpu/cpu{number}/cache"));
            let caches = read_dir(caches).into_iter().flatten().flatten();
            Some(Core {
                number,
                pipeline: midr.and_then(|(implementer, part)| Pipeline::of(implementer, part)),
                caches: caches.filter_map(|own| Cache::read(&own.path())).collect(),
            })
        };
        let mut cores: Vec<_> = (text("proc/cpuinfo").split("\n\n"))
            .filter_map(core)
            .filter(|core| {
                allowed
                    .as_ref()
                    .is_none_or(|own| own.contains(&core.number))
            })
            .collect();
        cores.sort_by_key(|core| core.pipeline.is_some());
        Self { cores }
    }

    /// The cache that a core can count on while so many threads run: the mean over the cores that
    /// those will get, which are the big ones first.
    pub(crate) fn cache_kib(&self, threads: usize) -> usize {
        let busy = &self.cores[..threads.min(self.cores.len())];
        let share = |cache: &Cache| {
            let users = busy.iter().filter(|own| cache.cores.contains(&own.number));
            cache.kib / users.count().max(1)
        };
        let of_core = |core: &Core| {
            let l2 = core.caches.iter().find(|cache| cache.level == 2);
            let all: usize = core.caches.iter().map(share).sum();
            match all.min(MAX_KIB_WITH_L3).max(l2.map_or(0, share)) {
                0 if core.pipeline.is_some() => DEFAULT_IN_ORDER_KIB,
                0 => DEFAULT_KIB,
                kib => kib,
            }
        };
        let total: usize = busy.iter().map(of_core).sum();
        total.checked_div(busy.len()).unwrap_or(DEFAULT_KIB)
    }
}

impl Cache {
    /// `None` for L1, and where the firmware has not told the system a size.
    fn read(folder: &Path) -> Option<Self> {
        let text = |name: &str| read_to_string(folder.join(name)).ok();
        let kib: u32 = text("size")?.trim().strip_suffix('K')?.parse().ok()?;
        Some(Self {
            level: text("level")?.trim().parse().ok().filter(|&own| own > 1)?,
            kib: kib as usize,
            cores: core_list(text("shared_cpu_list")?.trim())?,
        })
    }
}

/// The value in the line `key: value`.
fn field<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    Some(fields.find(|(name, _)| name.trim() == key)?.1.trim())
}

/// Reads a list such as `0-3,6`.
fn core_list(text: &str) -> Option<Vec<usize>> {
    let mut cores = Vec::new();
    for range in text.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        cores.extend((first.parse::<u16>().ok()?..=last.parse().ok()?).map(usize::from));
    }
    Some(cores)
}

#[cfg(test)]
mod tests {
    use std::fs::{create_dir_all, write};

    use super::*;

    const A53: u32 = 0xD03;
    const A55: u32 = 0xD05;
    const A76: u32 = 0xD0B;

    /// A cache is its level, its size, and the cores that share it.
    fn processor(parts: &[u32], caches: &[(usize, &str, &str)], allowed: &str) -> Processor {
        let root = tempfile::tempdir().unwrap();
        let put = |path: &str, text: &str| {
            let path = root.path().join(path);
            create_dir_all(path.parent().unwrap()).unwrap();
            write(path, format!("{text}\n")).unwrap();
        };
        let records = parts.iter().enumerate().map(|(number, part)| {
            format!("processor\t: {number}\nCPU implementer\t: 0x41\nCPU part\t: {part:#x}\n\n")
        });
        put(
            "proc/cpuinfo",
            &(records.collect::<String>() + "Model\t\t: A board"),
        );
        put(
            "proc/self/status",
            &format!("Cpus_allowed_list:\t{allowed}"),
        );
        for &(level, size, cores) in caches {
            for core in core_list(cores).unwrap() {
                let folder = format!("sys/devices/system/cpu/cpu{core}/cache/index{level}");
                put(&format!("{folder}/level"), &level.to_string());
                put(&format!("{folder}/size"), size);
                put(&format!("{folder}/shared_cpu_list"), cores);
            }
        }
        Processor::read(root.path())
    }

    fn big_and_little(allowed: &str) -> Processor {
        let mut caches = vec![(1, "64K", "4"), (3, "3072K", "0-7")];
        caches.extend(["0", "1", "2", "3"].map(|core| (2, "128K", core)));
        caches.extend(["4", "5", "6", "7"].map(|core| (2, "512K", core)));
        processor(&[[A55; 4], [A76; 4]].concat(), &caches, allowed)
    }

    #[test]
    fn each_allowed_core_has_its_own_pipeline() {
        let cores = big_and_little("2-4,7").cores;
        let found: Vec<_> = cores.iter().map(|own| (own.number, own.pipeline)).collect();
        let little = Some(Pipeline::A55);
        assert_eq!(found, [(4, None), (7, None), (2, little), (3, little)]);
        assert_eq!(
            processor(&[A53], &[], "0").cores[0].pipeline,
            Some(Pipeline::A53)
        );
    }

    #[test]
    fn threads_divide_a_shared_cache() {
        let cluster = processor(&[A53; 4], &[(2, "512K", "0-3")], "0-3");
        assert_eq!(
            [1, 4, 64].map(|own| cluster.cache_kib(own)),
            [512, 128, 128]
        );
    }

    #[test]
    fn threads_count_on_the_big_cores_first() {
        let all = big_and_little("0-7");
        assert_eq!(all.cache_kib(1), MAX_KIB_WITH_L3);
        assert_eq!(all.cache_kib(4), 512 + 3072 / 4);
        assert_eq!(all.cache_kib(8), (512 + 128) / 2 + 3072 / 8);
        assert_eq!(big_and_little("0-3").cache_kib(4), 128 + 3072 / 4);
    }

    #[test]
    fn missing_sizes_have_defaults() {
        let no_size = [(2, "", "0-1")];
        assert_eq!(
            processor(&[A55; 2], &no_size, "?").cache_kib(2),
            DEFAULT_IN_ORDER_KIB
        );
        assert_eq!(processor(&[A76; 2], &[], "0-1").cache_kib(2), DEFAULT_KIB);
        assert_eq!(processor(&[], &[], "").cache_kib(2), DEFAULT_KIB);
    }
}
