//! A count of users and the sum of their `z_long`, or a change to those.
//!
//! A server cannot add exact sums, and writers of different users should not wait for each other.
//! So each commit appends its change to a list, whose total is the population. Writers keep that
//! list short by replacing its start with that start's total.

use crate::database::record::checksum;
use crate::database::sum::ExactSum;
use crate::{Population, UserState};

#[derive(Clone, PartialEq)]
pub struct Tally {
    pub count: i64,
    sum: Vec<ExactSum>,
}

impl Tally {
    pub fn zero(k: usize) -> Self {
        Self { count: 0, sum: vec![ExactSum::default(); k] }
    }

    /// Counts a user in with a `sign` of 1, or out with -1.
    pub fn add(&mut self, state: &UserState, sign: i8) {
        self.count += i64::from(sign);
        for (sum, &value) in self.sum.iter_mut().zip(&state.z_long) {
            sum.add(if sign < 0 { -value } else { value });
        }
    }

    /// The total of stored tallies, unless one is damaged.
    pub fn total(stored: &[Vec<u8>], k: usize) -> Option<Self> {
        stored.iter().try_fold(Self::zero(k), |mut total, bytes| {
            let (body, _) =
                bytes.split_last_chunk().filter(|(body, it)| checksum([body]) == **it)?;
            let (&count, sums) = body.split_first_chunk()?;
            total.count = total.count.wrapping_add(i64::from_le_bytes(count));
            let sums = Some(sums.as_chunks().0).filter(|sums| sums.len() == k)?;
            total.sum.iter_mut().zip(sums).for_each(|(sum, it)| sum.join(ExactSum::from_bytes(it)));
            Some(total)
        })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let sums = self.sum.iter().flat_map(|sum| sum.to_bytes());
        let body = Vec::from_iter([self.count.to_le_bytes()].into_iter().chain(sums));
        [body.as_flattened(), &checksum([body.as_flattened()])].concat()
    }

    pub fn population(&self) -> Population {
        Population {
            sum: self.sum.iter().map(|sum| sum.to_f64()).collect(),
            count: self.count as u64,
        }
    }
}
