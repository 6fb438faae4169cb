//! Views with other fields, or with other names for them.

use std::collections::{BTreeMap, BTreeSet};

use super::catalog::{Fates, ViewCatalog, after};
use crate::{Dataset, Error, Field, Result, TASK, text};

impl Dataset {
    pub(super) fn renamed(&self, names: &BTreeMap<String, String>) -> Result<Self> {
        names.keys().try_for_each(|name| self.check_listed(name))?;
        let mut taken =
            BTreeSet::from_iter(self.all_fields().keys().filter(|it| !names.contains_key(*it)));
        for new in names.values() {
            if new.is_empty() || !taken.insert(new) || (new == TASK && self.has_tasks()) {
                return Err(Error::usage(format!("the name '{new}' is empty or taken")));
            }
        }
        self.with_fates(
            names.iter().map(|(old, new)| (old.clone(), Some(new.clone()))).collect(),
            None,
        )
    }

    pub(super) fn without(&self, names: &[String]) -> Result<Self> {
        names.iter().try_for_each(|name| self.check_listed(name))?;
        self.with_fates(names.iter().map(|name| (name.clone(), None)).collect(), None)
    }

    /// Adds a field with the names of its dimensions, or replaces the one of its name.
    pub(super) fn with_field(&self, field: Field, names: Option<Vec<String>>) -> Result<Self> {
        if field.name().is_empty() || self.is_text(field.name()) {
            return Err(Error::usage(format!("the name '{}' is empty or taken", field.name())));
        }
        self.with_fates([(field.name().into(), None)].into(), Some((field, names)))
    }

    /// Unlike reading it, naming a field that cannot be read is no fault.
    fn check_listed(&self, name: &str) -> Result<()> {
        if self.all_fields().contains_key(name) {
            return Ok(());
        }
        let hint = text::suggest(name, self.all_fields().keys().map(String::as_str));
        Err(Error::field(self.origin(), name, format!("no such field; {hint}")))
    }

    fn with_fates(
        &self,
        fates: Fates,
        added: Option<(Field, Option<Vec<String>>)>,
    ) -> Result<Self> {
        let mut fields = after(&fates, self.all_fields().clone());
        for (name, field) in
            fields.iter_mut().filter(|(name, _)| fates.values().flatten().any(|it| it == *name))
        {
            *field = field.clone().map(|field| field.named(name));
        }
        let mut metadata = self.metadata().clone();
        let meta = &mut metadata;
        for set in [
            &mut meta.cameras,
            &mut meta.passed_over,
            &mut meta.without_videos,
            &mut meta.in_metres,
        ] {
            *set = after(&fates, set.iter().map(|name| (name.clone(), ()))).into_keys().collect();
        }
        meta.names = after(&fates, std::mem::take(&mut meta.names));
        meta.videos = after(&fates, std::mem::take(&mut meta.videos));
        meta.texts = after(&fates, std::mem::take(&mut meta.texts));
        meta.camera_notes = after(&fates, std::mem::take(&mut meta.camera_notes));
        if let Some((field, names)) = added {
            meta.names.extend(names.map(|names| (field.name().into(), names)));
            fields.insert(field.name().into(), Ok(field));
        }
        meta.catalog = meta.catalog.take().map(|beneath| ViewCatalog::of_fields(beneath, fates));
        Ok(Self::new(self.origin(), fields, Some(self.episode_ends()))?.with_metadata(metadata))
    }
}
