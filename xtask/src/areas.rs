//! The tests of one area, for a quick answer while working on it.

use anyhow::Result;

use crate::{python, test};

pub struct Area {
    pub name: &'static str,
    /// Cargo's test targets, each with what the names of its chosen tests contain.
    rust: &'static [(&'static str, &'static str)],
    /// What the names of its files in `host/python/tests` start with, after `test_`.
    python: &'static str,
}

pub const AREAS: [Area; 15] = [
    Area { name: "cleaning", rust: &[], python: "mixtures saving views" },
    Area {
        name: "datasets",
        rust: &[("formats", ""), ("cli", "bad_input:: fetch:: reports::")],
        python: "changing_files check datasets hdf5 lerobot_rows robot_formats stored_statistics",
    },
    Area { name: "docs", rust: &[], python: "docs example" },
    Area {
        name: "gpu",
        rust: &[("suite", "gpu:: capability::"), ("cli", "devices::")],
        python: "",
    },
    Area { name: "graphs", rust: &[("suite", "graph::")], python: "graph" },
    Area { name: "kv", rust: &[("kv", ""), ("cli", "kv::")], python: "kv" },
    Area {
        name: "loader",
        rust: &[("suite", "float16:: frozen:: resume:: statistics:: transforms:: windows::")],
        python: "dead_sensors images loader presets pusht recipes training_defaults",
    },
    Area { name: "perf", rust: &[("perf", ""), ("cli", "perf::")], python: "perf" },
    Area {
        name: "plugins",
        rust: &[("suite", "cache:: containment:: limits:: loading::"), ("cli", "eval::")],
        python: "plugin_limits python_plugins steps tokenize",
    },
    Area { name: "policies", rust: &[], python: "augmentation checkpoints deployment trainer" },
    Area { name: "processes", rust: &[], python: "farm processes" },
    Area { name: "remote", rust: &[], python: "remote" },
    Area { name: "torch", rust: &[], python: "loops torch" },
    Area { name: "users", rust: &[("users", ""), ("cli", "users::")], python: "user_" },
    Area { name: "video", rust: &[], python: "cameras frame_cache resizing video" },
];

impl Area {
    pub fn test(&self) -> Result<()> {
        for (target, names) in self.rust {
            test::rust(&format!("--test {target}"), names)?;
        }
        let files = Vec::from_iter(self.python.split_whitespace());
        if files.is_empty() { Ok(()) } else { python::test(&files).map(drop) }
    }
}
