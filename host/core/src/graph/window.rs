//! From days and nodes to the rows of each table.

use super::{Days, GraphData, Kind, Named, Place, Table};
use crate::{Columns, Device, Error, Result, try_with_capacity};

impl<D: Device> GraphData<D> {
    /// Each group over the window that ends on `day`, and the targets `y` with their mask `m`.
    pub fn window(&self, day: u32, nodes: &[u32], horizons: u32) -> Result<Named<D::Tensor>> {
        self.sampler.check_nodes(nodes)?;
        let days = self.sampler.days(day, self.recipe.window, horizons, self.days);
        let Days { inputs, targets, valid_targets } =
            days.map_err(|it| it.working_on(&self.origin))?;
        let mut tensors = Named::new();
        for (at, group) in self.recipe.groups.iter().enumerate() {
            let tensor = match group.place {
                Place::Day => self.gather(at, &inputs[inputs.len() - 1..], nodes, &[nodes.len()]),
                _ => self.gather(at, &inputs, nodes, &[inputs.len(), nodes.len()]),
            };
            tensors.insert(group.name.clone(), tensor?);
        }
        if let Some([values, mask]) = &self.targets {
            let leading = [nodes.len(), targets.len()];
            let mut rows = try_with_capacity(nodes.len().saturating_mul(targets.len()))?;
            nodes
                .iter()
                .for_each(|&node| rows.extend(targets.iter().map(|&day| self.row(day, node))));
            tensors.insert("y".into(), values.gather(&self.device, &rows, &leading)?);
            for of_node in rows.chunks_mut(targets.len().max(1)) {
                of_node[valid_targets as usize..].fill(self.row(self.days, 0));
            }
            tensors.insert("m".into(), mask.gather(&self.device, &rows, &leading)?);
        }
        self.device.flush().map(|()| tensors)
    }

    /// One group on one day, of the shape `[nodes, ..]`.
    pub fn group(&self, name: &str, day: u32, nodes: &[u32]) -> Result<D::Tensor> {
        self.sampler.check_nodes(nodes)?;
        match self.recipe.groups.iter().position(|group| group.name == name) {
            Some(at) if day < self.days => self.gather(at, &[day], nodes, &[nodes.len()]),
            _ => Err(Error::usage(format!("there is no group '{name}' on day {day}"))),
        }
    }

    fn row(&self, time: u32, node: u32) -> u64 {
        u64::from(time) * self.topology().folds.len() as u64 + u64::from(node)
    }

    fn gather(
        &self,
        group: usize,
        days: &[u32],
        nodes: &[u32],
        leading: &[usize],
    ) -> Result<D::Tensor> {
        let (device, tables, count) = (&self.device, &self.groups[group], days.len() * nodes.len());
        let gather = |at: usize| {
            let mut rows = try_with_capacity(count)?;
            for &day in days {
                let (first, stride) = match self.recipe.groups[group].sources[at].kind {
                    Kind::Daily => (self.row(day, 0), 1),
                    Kind::Yearly => (self.row(self.years[day as usize], 0), 1),
                    Kind::Static => (0, 1),
                    Kind::Calendar => (day.into(), 0),
                };
                rows.extend(nodes.iter().map(|&node| first + u64::from(node) * stride));
            }
            tables[at].gather(device, &rows, leading)
        };
        if tables.len() == 1 {
            return gather(0);
        }
        let (dtype, target_width) =
            (tables[0].field.dtype, tables.iter().map(Table::channels).sum());
        let mut joined = device.zeros(count * target_width * dtype.size())?;
        let (rows, mut first) = (Vec::from_iter(0..count), 0);
        for (at, source_width) in tables.iter().map(Table::channels).enumerate() {
            let parts = &[(0..source_width, first)];
            let columns =
                Columns { size: dtype.size(), rows: &rows, source_width, target_width, parts };
            device.copy_columns(&gather(at)?, &mut joined, columns)?;
            first += source_width;
        }
        device.cast(joined, dtype, [leading, &[target_width]].concat())
    }
}
