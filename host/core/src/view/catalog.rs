//! What a view passes on of its dataset's description: only what still holds.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::cut::Cut;
use crate::{Catalog, Discrepancy, Measures, Result, StoredStatistics};

/// The new name of each field that has one, or none if the field is gone or has other values.
pub type Fates = BTreeMap<String, Option<String>>;

pub struct ViewCatalog {
    beneath: Arc<dyn Catalog>,
    cut: Option<Arc<Cut>>,
    fates: Fates,
}

/// A map by fields' names, after their fates.
pub fn after<T>(fates: &Fates, map: impl IntoIterator<Item = (String, T)>) -> BTreeMap<String, T> {
    map.into_iter().filter_map(|(name, value)| Some((name_after(fates, name)?, value))).collect()
}

fn name_after(fates: &Fates, name: String) -> Option<String> {
    let is_taken = fates.values().flatten().any(|new| *new == name);
    fates.get(&name).cloned().unwrap_or((!is_taken).then_some(name))
}

impl ViewCatalog {
    pub fn of_cut(beneath: Arc<dyn Catalog>, cut: Arc<Cut>) -> Arc<dyn Catalog> {
        Arc::new(Self { beneath, cut: Some(cut), fates: Fates::new() })
    }

    pub fn of_fields(beneath: Arc<dyn Catalog>, fates: Fates) -> Arc<dyn Catalog> {
        Arc::new(Self { beneath, cut: None, fates })
    }

    fn passed_on(
        &self,
        read: impl FnOnce() -> Result<Option<StoredStatistics>>,
    ) -> Result<Option<StoredStatistics>> {
        let statistics = self.cut.is_none().then(read).transpose()?.flatten();
        Ok(statistics.map(|it| StoredStatistics { fields: after(&self.fates, it.fields), ..it }))
    }
}

impl Catalog for ViewCatalog {
    fn statistics(&self) -> Result<Option<StoredStatistics>> {
        self.passed_on(|| self.beneath.statistics())
    }

    fn other_statistics(&self) -> Result<Option<StoredStatistics>> {
        self.passed_on(|| self.beneath.other_statistics())
    }

    fn episode_statistics(&self, field: &str) -> Result<Option<(String, Vec<Measures>)>> {
        let renamed = self.fates.iter().find(|(_, new)| new.as_deref() == Some(field));
        let old = renamed.map_or(field, |(old, _)| old);
        if name_after(&self.fates, old.into()).as_deref() != Some(field) {
            return Ok(None);
        }
        let Some((origin, all)) = self.beneath.episode_statistics(old)? else { return Ok(None) };
        let Some(cut) = &self.cut else { return Ok(Some((origin, all))) };
        let kept = cut.episodes.iter().zip(&cut.are_whole).map(|((episode, _), &is_whole)| {
            all.get(*episode as usize).filter(|_| is_whole).cloned().unwrap_or_default()
        });
        Ok(Some((origin, kept.collect())))
    }

    fn discrepancies(&self) -> Vec<Discrepancy> {
        let in_view = |mut found: Discrepancy| {
            if let Some(field) = found.field.take() {
                found.field = Some(name_after(&self.fates, field)?);
            }
            if let (Some(cut), Some(episode)) = (&self.cut, found.episode) {
                found.episode =
                    Some(cut.episodes.binary_search_by_key(&episode, |it| it.0).ok()? as u64);
            }
            Some(found)
        };
        self.beneath.discrepancies().into_iter().filter_map(in_view).collect()
    }

    fn modality(&self) -> Result<Option<Value>> {
        let Some(mut modality) = self.beneath.modality()? else { return Ok(None) };
        for (section, entries) in modality.as_object_mut().into_iter().flatten() {
            entries.as_object_mut().into_iter().for_each(|entries| {
                entries.retain(|name, entry| {
                    let old = super::dimensions::modality_field(section, name, entry);
                    let new = name_after(&self.fates, old.clone());
                    let renamed = new.clone().filter(|new| *new != old).zip(entry.as_object_mut());
                    renamed
                        .into_iter()
                        .for_each(|(new, it)| drop(it.insert("original_key".into(), new.into())));
                    new.is_some()
                });
            });
        }
        Ok(Some(modality))
    }
}
