//! What a step is made from, and the fields that follow from its description.
//!
//! A packed transform sees a text or a ragged field as one field. The host keeps texts beside its
//! tensors, and a ragged field as a padded tensor and another of its lengths.

use crate::FieldSchema;
use crate::component::{Description, Files, Layout, Layouts, Port};
use crate::schema::find;

/// A step's configuration, and the fields that reach it.
#[derive(Clone, Default)]
pub struct Setup {
    /// Its configuration, as JSON.
    pub config: String,
    /// Its files.
    pub files: Files,
    /// The tensors that reach it, in name order.
    pub fields: Vec<FieldSchema>,
    /// The texts that reach it, and which of those tensors are ragged.
    pub layouts: Layouts,
}

/// The fields that a call takes and returns, in order.
pub struct Signature {
    pub given: Vec<Port>,
    pub returned: Vec<Port>,
}

impl Setup {
    /// A setup for dense tensors, with no files.
    pub fn new(config: String, fields: Vec<FieldSchema>) -> Self {
        Self { config, fields, ..Self::default() }
    }

    pub(super) fn layout(&self, name: &str) -> Layout {
        self.layouts.get(name).copied().unwrap_or(Layout::Dense)
    }

    /// Whether a tensor holds the lengths of a ragged one.
    fn is_lengths(&self, name: &str) -> bool {
        name.strip_suffix("_lengths").is_some_and(|of| self.layout(of) == Layout::Ragged)
    }

    /// The fields that a transform sees. Only a packed one knows of layouts.
    pub(super) fn ports(&self, is_packed: bool) -> Vec<Port> {
        let texts = self.layouts.iter().filter(|(_, it)| is_packed && **it == Layout::Text);
        let tensors = self.fields.iter().filter(|it| !is_packed || !self.is_lengths(&it.name));
        let fields = tensors.cloned().chain(texts.map(|(name, _)| FieldSchema::of_text(name)));
        let mut ports = Vec::from_iter(fields.map(|field| Port {
            layout: if is_packed { self.layout(&field.name) } else { Layout::Dense },
            field,
        }));
        ports.sort_by(|a, b| a.field.name.cmp(&b.field.name));
        ports
    }

    /// Adds the lengths of ragged fields to a description that has been checked against `ports`.
    pub(super) fn complete(&self, it: &mut Description, ports: &[Port]) -> Result<(), String> {
        let is_seen = |name: &str| ports.iter().any(|port| port.field.name == name);
        for FieldSchema { name, .. } in &it.writes {
            let lengths = FieldSchema::lengths_of(name).name;
            if !is_seen(name) && self.layout(name) == Layout::Text {
                return Err(format!("it writes field '{name}', which holds text"));
            }
            let is_taken = is_seen(&lengths) || find(&it.writes, &lengths).is_some();
            if (!is_seen(name) && self.is_lengths(name))
                || (it.layout_of_written(name) == Layout::Ragged && is_taken)
            {
                return Err(format!("field '{name}' clashes with a ragged field's lengths"));
            }
        }
        for Port { field, .. } in ports.iter().filter(|port| port.layout == Layout::Ragged) {
            let (name, lengths) = (&field.name, FieldSchema::lengths_of(&field.name).name);
            if it.reads.contains(name) {
                it.reads.push(lengths.clone());
            }
            let is_written = find(&it.writes, name).is_some();
            if it.drops.contains(name) || is_written && it.layout_of_written(name) != Layout::Ragged
            {
                it.drops.push(lengths);
            }
        }
        let ragged = it.layouts.iter().filter(|(_, layout)| **layout == Layout::Ragged);
        it.writes.extend(ragged.map(|(name, _)| FieldSchema::lengths_of(name)));
        Ok(())
    }

    /// The tensors and the layouts after a step whose description is complete.
    pub(super) fn after(&self, it: &Description) -> Result<(Vec<FieldSchema>, Layouts), String> {
        let stays = |name: &String| find(&it.writes, name).is_none() && !it.drops.contains(name);
        let written =
            it.writes.iter().filter(|field| it.layout_of_written(&field.name) != Layout::Text);
        let kept = self.fields.iter().filter(|field| stays(&field.name));
        let mut tensors = Vec::from_iter(kept.chain(written).cloned());
        tensors.sort_by(|a, b| a.name.cmp(&b.name));
        let mut layouts = self.layouts.clone();
        layouts.retain(|name, layout| {
            stays(name) && (*layout == Layout::Text || stays(&FieldSchema::lengths_of(name).name))
        });
        layouts.extend(it.layouts.clone());
        if tensors.is_empty() && (layouts.is_empty() || !self.fields.is_empty()) {
            return Err("it drops every tensor".into());
        }
        Ok((tensors, layouts))
    }
}

impl Signature {
    /// Those of `forward` and of `inverse`, for a description that has been checked against `ports`.
    pub fn both(it: &Description, ports: &[Port]) -> [Self; 2] {
        let port = |name: &String| ports.iter().find(|port| port.field.name == *name).cloned();
        let read = Vec::from_iter(it.reads.iter().filter_map(port));
        let written =
            Vec::from_iter(it.writes.iter().map(|field| Port {
                field: field.clone(),
                layout: it.layout_of_written(&field.name),
            }));
        let (restored, kept): (Vec<_>, Vec<_>) = read.iter().cloned().partition(|port| {
            find(&it.writes, &port.field.name).is_some() || it.drops.contains(&port.field.name)
        });
        let inverse = Self { given: [&written[..], &kept].concat(), returned: restored };
        [Self { given: read, returned: written }, inverse]
    }

    /// A frame step's signature for each field that it reads, in the order of `reads`.
    pub fn by_frames(&self, reads: &[String]) -> Vec<Self> {
        let only = |ports: &[Port], name: &String| {
            let own = ports.iter().filter(|port| port.field.name == *name).cloned();
            own.map(|it| Port { field: FieldSchema { steps: None, ..it.field }, ..it }).collect()
        };
        let of =
            |name| Self { given: only(&self.given, name), returned: only(&self.returned, name) };
        reads.iter().map(of).collect()
    }
}
