//! Several files as one profile, with their devices kept apart.

use std::collections::BTreeSet;

use tensormill_core::{Error, Result};

use crate::agreement::{Disagreement, disagreement};
use crate::{Profile, Report, devices};

/// Takes files one by one, and checks at the end that they belong together.
#[derive(Default)]
pub struct Merger {
    profile: Profile,
    reports: Vec<Report>,
    files_of_tables: Vec<usize>,
    files_of_calls: Vec<usize>,
}

impl Merger {
    /// Adds a profile, a mapping or a saved source.
    pub fn add(&mut self, name: &str, bytes: &[u8]) -> Result<&Report> {
        let (report, file) = (self.profile.import(name, bytes)?, self.reports.len());
        self.files_of_tables.resize(self.profile.tables.len(), file);
        self.files_of_calls.resize(self.profile.measurements.len(), file);
        self.reports.push(report);
        Ok(&self.reports[file])
    }

    /// The profile and each file's report, unless two files time the same calls far apart.
    pub fn finish(mut self) -> Result<(Profile, Vec<Report>)> {
        if self.reports.len() < 2 {
            return Ok((self.profile, self.reports));
        }
        self.name_devices_by_paths();
        let found = disagreement(&self.profile, &self.files_of_tables, &self.files_of_calls);
        let Some(Disagreement { files, operator, ratio }) = found else {
            return Ok((self.profile, self.reports));
        };
        let [earlier, later] = files.map(|at| &self.reports[at].file);
        let cause = format!(
            "it and {earlier} time the same calls of {operator} {ratio:.1} times apart; if they \
             are of two devices, open them apart or give each a column `device`"
        );
        Err(Error::file(later, cause))
    }

    /// A path only counts where several devices are named, and the file itself names none.
    fn name_devices_by_paths(&mut self) {
        let named = Vec::from_iter(self.reports.iter().map(|it| devices::in_path(&it.file)));
        let tables = self.profile.tables.iter().flat_map(|table| &table.keys);
        let keys = tables.chain(self.profile.measurements.iter().flat_map(|it| &it.call.keys));
        let in_files =
            keys.filter(|it| devices::is_key(&it.0)).filter_map(|it| devices::in_path(&it.1));
        let all = BTreeSet::from_iter(named.iter().flatten().cloned().chain(in_files));
        let is_short =
            |name: &String| all.iter().any(|it| it != name && devices::is_named(it, name));
        if all.iter().filter(|&name| !is_short(name)).count() < 2 {
            return;
        }
        let tables = self.profile.tables.iter_mut().map(|table| &mut table.keys);
        let calls = self.profile.measurements.iter_mut().map(|it| &mut it.call.keys);
        for (keys, &file) in
            tables.zip(&self.files_of_tables).chain(calls.zip(&self.files_of_calls))
        {
            let Some(device) = &named[file] else { continue };
            keys.retain(|(name, value)| !(devices::is_key(name) && devices::is_place(value)));
            let is_silent = !keys.iter().any(|(name, _)| devices::is_key(name));
            keys.extend(is_silent.then(|| ("device".into(), device.clone())));
        }
    }
}
