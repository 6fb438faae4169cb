//! Plugins, hosts and numbers for tests.
#![allow(clippy::unwrap_used)]

use tensormill::{Error, Fault, Host, Limit, Limits, Plugin};

/// An observer that prints no warnings.
pub struct Silent;

impl tensormill::Observer for Silent {}

/// A checked-in component.
pub fn plugin(name: &str) -> Plugin {
    Plugin::from_file(crate::component(name)).unwrap()
}

/// Repeatable numbers, from Knuth's linear congruence.
pub struct Noise(pub u64);

impl Noise {
    /// A number below `bound`.
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 33) as usize % bound
    }

    /// That many bytes.
    pub fn bytes(&mut self, len: usize) -> Vec<u8> {
        (0..len).map(|_| self.below(256) as u8).collect()
    }
}

/// A host with one limit changed.
pub fn limited(name: &str, value: impl ToString) -> Host {
    let mut limits = Limits::default();
    limits.set(name, &value.to_string()).unwrap();
    Host::new().limits(limits)
}

/// The limit that stopped a plugin, if one did.
pub fn limit_of(error: &Error) -> Option<Limit> {
    match error {
        Error::Plugin { fault: Fault::Limit { limit, .. }, .. } => Some(*limit),
        _ => None,
    }
}

/// Runs the body of the test of this name in a process of its own, after a command of the shell.
pub fn alone(name: &str, prelude: &str, body: impl FnOnce()) {
    const MARK: &str = "TENSORMILL_TEST_IS_ALONE";
    if std::env::var_os(MARK).is_some() {
        return body();
    }
    let script = format!("{prelude} && exec \"$0\" --exact --include-ignored {name}");
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", &script]).arg(std::env::current_exe().unwrap()).env(MARK, "1");
    let printed = String::from_utf8(shell.output().unwrap().stdout).unwrap();
    assert!(printed.contains("ok. 1 passed"), "{printed}");
}
