//! What a component may use.

use std::fmt;
use std::time::Duration;

use crate::units::{parse_duration, parse_quantity};
use crate::{Error, Fault, Result, text};

/// What a component may use. The defaults are meant for a stranger's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The wall-clock time of one call.
    pub time: Duration,
    /// The bytes of all instances of a job's plugins, and of what their steps add to the batches
    /// that are being made. Most built-ins have this much for each instance.
    pub memory: u64,
    /// The bytes that one call may return.
    pub result: u64,
    /// The bytes of messages in one call.
    pub log: u64,
    /// The resource handles that it may hold at once.
    pub handles: u64,
    /// The work of one call, at about one unit for each instruction. Unlike time it is repeatable.
    pub fuel: u64,
    /// The bytes of the component's file.
    pub file: u64,
    /// The bytes that one call may allocate, write and copy on the device. Anything above the
    /// default of 0 grants the `device` capability, which built-ins have anyway.
    pub device: u64,
    /// The wall-clock time that compiling it may take.
    pub compile_time: Duration,
    /// The bytes that compiling it may take.
    pub compile_memory: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            time: Duration::from_secs(10),
            memory: 2_000_000_000,
            result: 1_000_000_000,
            log: 64_000,
            handles: 10_000,
            fuel: u64::MAX,
            file: 32_000_000,
            device: 0,
            compile_time: Duration::from_secs(120),
            compile_memory: 2_000_000_000,
        }
    }
}

/// One of the [`Limits`], or the fixed size of the stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Limit {
    Time,
    Memory,
    Result,
    Log,
    Handles,
    Fuel,
    File,
    Device,
    Stack,
    CompileTime,
    CompileMemory,
}

impl Limit {
    /// The depth that a component's calls may reach, which the engine fixes for all components.
    pub const STACK_BYTES: usize = 1_000_000;

    const NAMES: &[&str] = &[
        "time",
        "memory",
        "result",
        "log",
        "handles",
        "fuel",
        "file",
        "device",
        "stack",
        "compile-time",
        "compile-memory",
    ];

    fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    pub(crate) fn remedy(self) -> String {
        match self {
            Self::Stack => "that limit is fixed, so the plugin must recurse less deeply".into(),
            _ => format!("raise it with `--limit {self}=VALUE`, or `{self}` in the host's limits"),
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Limits {
    /// Sets a limit from text, such as `time` to `1.5s` or `memory` to `4GB`.
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let misspelt = |example| {
            Error::usage(format!("the {name} limit is written like {example}, not '{value}'"))
        };
        let read = |example| parse_quantity(value).ok_or_else(|| misspelt(example));
        match &*name.replace('_', "-") {
            "compile-time" => {
                self.compile_time = parse_duration(value).ok_or_else(|| misspelt("300s"))?
            }
            "compile-memory" => self.compile_memory = read("4GB")?,
            "time" => self.time = parse_duration(value).ok_or_else(|| misspelt("30s"))?,
            "memory" => self.memory = read("4GB")?,
            "result" => self.result = read("2GB")?,
            "log" => self.log = read("1MB")?,
            "file" => self.file = read("64MB")?,
            "device" => self.device = read("2GB")?,
            "handles" => self.handles = read("50000")?,
            "fuel" => self.fuel = read("5G")?,
            _ => {
                let hint =
                    text::suggest(name, Limit::NAMES.iter().copied().filter(|it| *it != "stack"));
                return Err(Error::usage(format!("there is no limit '{name}'; {hint}")));
            }
        }
        Ok(())
    }

    /// The fault of going over one of these limits.
    #[doc(hidden)]
    pub fn exceeded(&self, limit: Limit) -> Fault {
        let allowed = match limit {
            Limit::Time => format!("{:?}", self.time),
            Limit::CompileTime => format!("{:?}", self.compile_time),
            Limit::CompileMemory => text::bytes(self.compile_memory),
            Limit::Memory => text::bytes(self.memory),
            Limit::Result => text::bytes(self.result),
            Limit::Log => text::bytes(self.log),
            Limit::File => text::bytes(self.file),
            Limit::Device => text::bytes(self.device),
            Limit::Stack => text::bytes(Limit::STACK_BYTES as u64),
            Limit::Handles => text::grouped(self.handles),
            Limit::Fuel => text::grouped(self.fuel),
        };
        Fault::Limit { limit, allowed }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_are_read_with_their_units() {
        let mut limits = Limits::default();
        for (name, value) in [("time", "250ms"), ("memory", "1.5 GiB"), ("fuel", "2e6")] {
            limits.set(name, value).unwrap();
        }
        let expected = (Duration::from_millis(250), 1_610_612_736, 2_000_000);
        assert_eq!((limits.time, limits.memory, limits.fuel), expected);
        for (name, value) in [("time", "4GB"), ("memory", "-1"), ("memory", ""), ("tiem", "1")] {
            assert!(limits.set(name, value).is_err(), "{name}={value}");
        }
    }
}
