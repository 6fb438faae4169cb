//! The graph-sampler role, as calls into wasmtime.

use tensormill_core::Result;
use tensormill_core::graph::{Days, GraphComponent, GraphSampler, Induced, MaskRates, Topology};
use wasmtime::component::ResourceAny;

use crate::Interface;
use crate::bindings::graph_sampler as wit;
use crate::instance::Instance;
use crate::roles::Loaded;

struct Sampler {
    instance: Instance,
    guest: wit::Guest,
    resource: ResourceAny,
}

impl GraphComponent for Loaded {
    fn name(&self) -> &str {
        self.plugin.name()
    }

    fn identity(&self) -> &str {
        self.plugin.identity()
    }

    fn sampler(&self, config: &str, topology: &Topology) -> Result<Box<dyn GraphSampler>> {
        let (mut instance, guest) = self
            .instantiate(Interface::GraphSampler, |store, exports| {
                wit::GuestIndices::new(&self.compiled)?.load(store, exports)
            })?;
        let Topology { folds, sources, targets } = topology;
        let topology = wit::Topology { folds, sources, targets };
        let resource =
            instance.ask(async |s| guest.sampler().call_create(s, config, topology).await)?;
        Ok(Box::new(Sampler { instance, guest, resource }))
    }
}

impl GraphSampler for Sampler {
    fn target_days(
        &mut self,
        has_target: &[bool],
        period: Option<u32>,
        key: Option<u64>,
    ) -> Result<Vec<u32>> {
        let (sampler, own) = (self.guest.sampler(), self.resource);
        self.instance.ask(async |s| sampler.call_target_days(s, own, has_target, period, key).await)
    }

    fn days(&mut self, day: u32, horizons: u32) -> Result<Days> {
        let (sampler, own) = (self.guest.sampler(), self.resource);
        let wit::Span { inputs, targets, valid_targets } =
            self.instance.ask(async |s| sampler.call_days(s, own, day, horizons).await)?;
        Ok(Days { inputs, targets, valid_targets })
    }

    fn draw(&mut self, fold: i64, size: u32, key: u64) -> Result<Vec<u32>> {
        let (sampler, own) = (self.guest.sampler(), self.resource);
        self.instance.ask(async |s| sampler.call_draw(s, own, fold, size, key).await)
    }

    fn induce(&mut self, nodes: &[u32]) -> Result<Induced> {
        let (sampler, own) = (self.guest.sampler(), self.resource);
        let wit::Induced { edges, sources, targets } =
            self.instance.ask(async |s| sampler.call_induce(s, own, nodes).await)?;
        Ok(Induced { edges, sources, targets })
    }

    fn masks(
        &mut self,
        blackouts: &[bool],
        rates: MaskRates,
        steps: u32,
        nodes: u32,
        key: u64,
    ) -> Result<Vec<u8>> {
        let (sampler, own) = (self.guest.sampler(), self.resource);
        let rates = wit::Rates { group: rates.group, blackout: rates.blackout, node: rates.node };
        self.instance
            .ask(async |s| sampler.call_masks(s, own, blackouts, rates, steps, nodes, key).await)
    }
}
