//! The mixer role, as calls into wasmtime.

use tensormill_core::Result;
use tensormill_core::mix::{Draws, Mixer, MixerComponent};
use wasmtime::component::ResourceAny;

use crate::Interface;
use crate::bindings::mixer as wit;
use crate::instance::Instance;
use crate::roles::Loaded;

struct Planner {
    instance: Instance,
    guest: wit::Guest,
    resource: ResourceAny,
}

impl MixerComponent for Loaded {
    fn mixer(&self, config: &str, sources: &[(u64, f64)]) -> Result<Box<dyn Mixer>> {
        let (mut instance, guest) = self.instantiate(Interface::Mixer, |store, exports| {
            wit::GuestIndices::new(&self.compiled)?.load(store, exports)
        })?;
        let sources =
            Vec::from_iter(sources.iter().map(|&(samples, share)| wit::Source { samples, share }));
        let resource =
            instance.ask(async |s| guest.planner().call_create(s, config, &sources).await)?;
        Ok(Box::new(Planner { instance, guest, resource }))
    }
}

impl Mixer for Planner {
    fn plan_epoch(&mut self, epoch: u64, first: u64, count: u32) -> Result<Draws> {
        let (planner, own) = (self.guest.planner(), self.resource);
        let wit::Plan { sources, draws } = self
            .instance
            .ask(async |s| planner.call_plan_epoch(s, own, epoch, first, count).await)?;
        Ok(Draws { sources, draws })
    }
}
