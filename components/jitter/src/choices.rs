//! The adjustments to choose from, and drawing some.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use tensormill_pictures::Planes;
use tensormill_sdk::prelude::*;

use crate::affine::{Affine, Warp};
use crate::colour;

/// The adjustments in the order in which they are made.
const NAMES: [&str; 6] = ["brightness", "contrast", "saturation", "hue", "sharpness", "affine"];
/// How many adjustments LeRobot makes by default.
const USUAL_COUNT: usize = 3;

type Adjust = fn(&mut Planes, f32, f32);

/// A range, written as its bounds or as how far it reaches to each side.
#[derive(Clone, Copy, Deserialize)]
#[serde(untagged, expecting = "it must be a number, or a range such as [0.8, 1.2]")]
pub enum Range {
    Reach(f64),
    Bounds([f64; 2]),
}

impl Range {
    /// The bounds around a neutral value, if they rise and lie within `allowed`.
    pub fn bounds(self, neutral: f64, allowed: [f64; 2]) -> Result<[f64; 2], String> {
        let [low, high] = match self {
            Self::Reach(reach) => [(neutral - reach).max(allowed[0]), neutral + reach],
            Self::Bounds(bounds) => bounds,
        };
        let [least, most] = allowed;
        match least <= low && low <= high && high <= most {
            true => Ok([low, high]),
            false => Err(format!("{low} to {high} is no range within {least} to {most}")),
        }
    }
}

pub fn between([low, high]: [f64; 2], rng: &mut Rng) -> f64 {
    low + (high - low) * rng.uniform()
}

/// An adjustment whose amount is yet to be drawn.
enum Undrawn {
    Colour(Adjust, [f64; 2]),
    Affine(Affine),
}

pub enum Adjustment {
    Colour(Adjust, f32),
    Warp(Warp),
}

impl Undrawn {
    fn parse(name: &str, value: &Value) -> Result<Self> {
        let colour = |adjust: Adjust, neutral, allowed| {
            Ok(Self::Colour(adjust, typed::<Range>(value)?.bounds(neutral, allowed)?))
        };
        let factor = |adjust| colour(adjust, 1.0, [0.0, 1000.0]);
        let parsed = match name {
            "brightness" => factor(colour::brightness),
            "contrast" => factor(colour::contrast),
            "saturation" => factor(colour::saturation),
            "hue" => colour(colour::hue, 0.0, [-0.5, 0.5]),
            "sharpness" => factor(colour::sharpness),
            "affine" => typed(value).and_then(Affine::new).map(Self::Affine),
            _ => Err(format!("it is unknown; the adjustments are {}", NAMES.join(", "))),
        };
        parsed.map_err(|cause| bad(name, cause))
    }

    fn draw(&self, rng: &mut Rng) -> Adjustment {
        match self {
            Self::Colour(adjust, bounds) => {
                Adjustment::Colour(*adjust, between(*bounds, rng) as f32)
            }
            Self::Affine(affine) => Adjustment::Warp(affine.draw(rng)),
        }
    }
}

impl Adjustment {
    pub fn make(&self, planes: &mut Planes, white: f32, spare: &mut Vec<f32>) {
        match self {
            Self::Colour(adjust, amount) => adjust(planes, *amount, white),
            Self::Warp(warp) => warp.apply(planes, spare),
        }
    }
}

/// Adjustments that are chosen as one, and made in a random order.
struct Choice {
    weight: f64,
    adjustments: Vec<Undrawn>,
}

#[derive(Default)]
pub struct Choices {
    all: Vec<Choice>,
    /// How many of them a draw takes.
    count: usize,
    random_order: bool,
}

impl Choices {
    pub fn parse(config: &Map<String, Value>) -> Result<Self> {
        let mut config = config.clone();
        let mut count: Option<usize> = take(&mut config, "count")?;
        let random_order = take(&mut config, "random_order")?.unwrap_or(false);
        let listed: Option<Vec<Map<String, Value>>> = take(&mut config, "choices")?;
        let mut single = Vec::from_iter(config);
        if single.is_empty() && listed.is_none() {
            let usual = NAMES.into_iter().zip([0.2, 0.2, 0.5, 0.05, 0.5]);
            single.extend(usual.map(|(name, reach)| (name.into(), json!(reach))));
            count.get_or_insert(USUAL_COUNT);
        }
        single.sort_by_key(|(name, _)| NAMES.iter().position(|known| known == name));
        let single = single.into_iter().map(|entry| Map::from_iter([entry]));
        let mut all = Vec::new();
        for mut table in single.chain(listed.into_iter().flatten()) {
            let weight: f64 = take(&mut table, "weight")?.unwrap_or(1.0);
            if weight <= 0.0 {
                return Err(bad("weight", "it must be above 0".into()));
            }
            let adjustments = table.iter().map(|(name, value)| Undrawn::parse(name, value));
            all.push(Choice { weight, adjustments: adjustments.collect::<Result<_>>()? });
        }
        Ok(Self { count: count.unwrap_or(usize::MAX).min(all.len()), all, random_order })
    }

    pub fn draw(&self, rng: &mut Rng) -> Vec<Adjustment> {
        // The first to arrive in a race of exponential clocks are a weighted draw without repeats.
        let arrival = |choice: &Choice| -(1.0 - rng.uniform()).ln() / choice.weight;
        let mut order = Vec::from_iter(self.all.iter().map(arrival).enumerate());
        order.sort_by(|a, b| a.1.total_cmp(&b.1));
        order.truncate(self.count);
        if !self.random_order {
            order.sort_by_key(|&(at, _)| at);
        }
        let mut drawn = Vec::new();
        for (at, _) in order {
            let start = drawn.len();
            for (earlier, undrawn) in (0..).zip(&self.all[at].adjustments) {
                drawn.insert(start + rng.below(earlier + 1) as usize, undrawn.draw(rng));
            }
        }
        drawn
    }
}

fn typed<T: DeserializeOwned>(value: &Value) -> Result<T, String> {
    T::deserialize(value).map_err(|error| error.to_string())
}

fn take<T: DeserializeOwned>(table: &mut Map<String, Value>, key: &str) -> Result<Option<T>> {
    table.remove(key).map(|value| typed(&value).map_err(|cause| bad(key, cause))).transpose()
}

fn bad(key: &str, cause: String) -> Error {
    Error::new(format!("bad configuration: `{key}`: {cause}"))
}
