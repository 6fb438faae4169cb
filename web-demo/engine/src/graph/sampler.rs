//! The graph sampler's traits, as calls into the transpiled component.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use tensormill_core::component::Component;
use tensormill_core::graph::{Days, GraphComponent, GraphSampler, Induced, MaskRates, Topology};
use tensormill_core::{Interface, Result};

use crate::guest::{Instance, Transpiled};

#[derive(Serialize)]
struct WitTopology<'a> {
    folds: &'a [i64],
    sources: &'a [u32],
    targets: &'a [u32],
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WitSpan {
    inputs: Vec<u32>,
    targets: Vec<u32>,
    valid_targets: u32,
}

#[derive(Deserialize)]
struct WitInduced {
    edges: Vec<u32>,
    sources: Vec<u32>,
    targets: Vec<u32>,
}

impl GraphComponent for Transpiled {
    fn name(&self) -> &str {
        Component::name(self)
    }

    fn sampler(&self, config: &str, topology: &Topology) -> Result<Box<dyn GraphSampler>> {
        let Topology { folds, sources, targets } = topology;
        Ok(self
            .create(Interface::GraphSampler, (config, WitTopology { folds, sources, targets }))?)
    }
}

impl GraphSampler for Instance {
    fn target_days(
        &mut self,
        has_target: &[bool],
        period: Option<u32>,
        key: Option<u64>,
    ) -> Result<Vec<u32>> {
        self.call("targetDays", (has_target, period, key))
    }

    fn days(&mut self, day: u32, horizons: u32) -> Result<Days> {
        let WitSpan { inputs, targets, valid_targets } = self.call("days", (day, horizons))?;
        Ok(Days { inputs, targets, valid_targets })
    }

    fn draw(&mut self, fold: i64, size: u32, key: u64) -> Result<Vec<u32>> {
        self.call("draw", (fold, size, key))
    }

    fn induce(&mut self, nodes: &[u32]) -> Result<Induced> {
        let WitInduced { edges, sources, targets } = self.call("induce", (nodes,))?;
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
        self.call("masks", (blackouts, rates, steps, nodes, key)).map(ByteBuf::into_vec)
    }
}
