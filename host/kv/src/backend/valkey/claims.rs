//! Finding and claiming a partition's ready samples. The scripts do it, on the partition's node.

use std::time::Duration;

use tensormill_core::Result;

use super::partition::{Partition, script};
use crate::backend::claims::{ClaimRequest, ClaimState, KEPT_WHEN_DONE, Settlement, millis};

impl Partition<'_> {
    pub fn first_ready(&self, fields: &[&str], count: usize) -> Result<Vec<u64>> {
        let (mut from, mut found) = ("0".repeat(20), Vec::new());
        while found.len() < count && from != "end" {
            let mut find = self.script(script!("ready.lua"));
            find.arg(&from).arg(count - found.len()).arg(fields);
            match self.server.ask::<(String, Vec<u64>)>(&find)? {
                (verdict, _) if verdict == "unordered" => self.reorder()?,
                (next, more) => {
                    found.extend(more);
                    from = next;
                }
            }
        }
        Ok(found)
    }

    pub fn claim(&self, request: &ClaimRequest<'_>) -> Result<Vec<u64>> {
        let ClaimRequest { id, task, fields, group, count, lease } = *request;
        let mut claim = self.script(script!("claim.lua"));
        claim.arg((id, request.queue(), task, group, count, millis(lease))).arg(fields);
        loop {
            let (verdict, found): (String, _) = self.server.write(&claim)?;
            match verdict.as_str() {
                "unordered" => self.reorder()?,
                "again" => self.server.pause(Duration::ZERO)?,
                _ => return Ok(found),
            }
        }
    }

    pub fn settle(&self, id: &str, settlement: Settlement) -> Result<ClaimState> {
        let (action, time) = match settlement {
            Settlement::Done => ("done", KEPT_WHEN_DONE),
            Settlement::Release => ("release", Duration::ZERO),
            Settlement::Renew(lease) => ("renew", lease),
        };
        let mut settle = self.script(script!("settle.lua"));
        Ok(match self.server.write::<String>(settle.arg((id, action, millis(time))))?.as_str() {
            "held" => ClaimState::Held,
            "done" => ClaimState::Done,
            _ => ClaimState::Gone,
        })
    }

    fn reorder(&self) -> Result<()> {
        let mut cursor = String::from("0");
        loop {
            cursor = self.server.ask(self.script(script!("reorder.lua")).arg(&cursor))?;
            if cursor == "0" {
                return Ok(());
            }
        }
    }
}
