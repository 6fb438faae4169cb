//! A synthetic dataset in Push-T's layout.
//!
//! It uses no function from the platform's math library, so that it has the same bits everywhere.

use std::collections::BTreeMap;
use std::f64::consts::{FRAC_PI_4, TAU};
use std::ops::Range;
use std::sync::Arc;

use crate::pipeline::mix;
use crate::{DType, Dataset, Field, FrameReader, Result, Tensor};

const ORIGIN: &str = "synthetic demo";
const EPISODES: u64 = 200;
const MOST_FRAMES: usize = 250;
const GOAL: Point = [256.0, 256.0];
/// How near the agent's centre comes to the block's.
const CONTACT: f64 = 45.0;

/// The height and width of a picture, which shows the whole table of 512 by 512.
const SIDE: u64 = 64;

type Point = [f64; 2];

/// A small, synthetic dataset in which a round agent pushes a block to the middle of a table.
///
/// As in Push-T, `state` is the agent's position and the block's position and angle, and `action`
/// is where the agent is told to go. The camera `img` is drawn when it is asked for.
pub fn demo_dataset() -> Result<Dataset> {
    let (mut states, mut actions, mut ends) = (Vec::new(), Vec::new(), Vec::new());
    for episode in 0..EPISODES {
        simulate(episode, &mut states, &mut actions);
        ends.push(states.len() as u64);
    }
    let tensors = [
        ("state", Tensor::from_slice(&[states.len(), 5], states.as_flattened())?),
        ("action", Tensor::from_slice(&[actions.len(), 2], actions.as_flattened())?),
    ];
    let fields =
        tensors.map(|(name, tensor)| (name.into(), Field::from_tensor(ORIGIN, name, tensor)));
    let shape = [states.len() as u64, SIDE, SIDE, 3];
    let camera = Field::new(ORIGIN, "img", DType::UInt8, &shape, Arc::new(Camera(states)));
    let mut fields = BTreeMap::from(fields);
    fields.insert("img".into(), camera.map(Field::on_request));
    Dataset::new(ORIGIN, fields, Some(ends))
}

/// Draws each state from above: the agent in blue, the block in grey and its goal in green.
struct Camera(Vec<[f32; 5]>);

impl FrameReader for Camera {
    fn read(&self, frames: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        let place = |pixel: u64| (pixel as f64 + 0.5) * 512.0 / SIDE as f64;
        for state in &self.0[frames.start as usize..frames.end as usize] {
            let [agent_x, agent_y, block_x, block_y, _] = state.map(f64::from);
            let discs = [
                ([agent_x, agent_y], 15.0, [65, 105, 225]),
                ([block_x, block_y], CONTACT - 15.0, [119, 136, 153]),
                (GOAL, CONTACT - 10.0, [144, 238, 144]),
            ];
            for pixel in 0..SIDE * SIDE {
                let (x, y) = (place(pixel % SIDE), place(pixel / SIDE));
                let covers = |([cx, cy], radius, _): &&(Point, f64, [u8; 3])| {
                    (x - cx) * (x - cx) + (y - cy) * (y - cy) <= radius * radius
                };
                out.extend(discs.iter().find(covers).map_or([255; 3], |disc| disc.2));
            }
        }
        Ok(())
    }
}

fn simulate(episode: u64, states: &mut Vec<[f32; 5]>, actions: &mut Vec<[f32; 2]>) {
    let mut draws = 0;
    let mut between = |low: f64, high: f64| {
        draws += 1;
        low + (high - low) * (mix(episode, draws) >> 11) as f64 / (1u64 << 53) as f64
    };
    let mut agent = [between(50.0, 460.0), between(50.0, 460.0)];
    let mut block = [between(110.0, 400.0), between(110.0, 400.0)];
    let mut angle = between(0.0, TAU);
    for frame in 0..MOST_FRAMES {
        let (heading, remaining) = direction_and_distance(block, GOAL);
        if remaining < 4.0 && frame >= 40 {
            break;
        }
        let (outward, _) = direction_and_distance(block, agent);
        let is_behind = outward[0] * heading[0] + outward[1] * heading[1] < -0.97;
        let target = if is_behind {
            moved_along(block, heading, remaining.min(6.0) - CONTACT)
        } else {
            // Circle the block, on the side that the agent is already on.
            let side = (outward[0] * heading[1] - outward[1] * heading[0]).signum();
            moved_along(
                moved_along(block, outward, CONTACT + 8.0),
                [outward[1], -outward[0]],
                side * 14.0,
            )
        };
        let (direction, distance) = direction_and_distance(agent, target);
        let action =
            moved_along(agent, direction, distance.min(16.0)).map(|x| x + between(-2.0, 2.0));
        states.push([agent[0], agent[1], block[0], block[1], angle].map(|x| x as f32));
        actions.push(action.map(|x| x as f32));

        let (direction, distance) = direction_and_distance(agent, action);
        agent = moved_along(agent, direction, distance * 0.35);
        let (push, gap) = direction_and_distance(agent, block);
        if gap < CONTACT {
            block = moved_along(block, push, CONTACT - gap);
            angle += (FRAC_PI_4 - angle) * 0.04;
        }
    }
}

/// The direction and the distance from one point to another.
fn direction_and_distance(from: Point, to: Point) -> (Point, f64) {
    let [x, y] = [to[0] - from[0], to[1] - from[1]];
    let distance = (x * x + y * y).sqrt().max(1e-9);
    ([x / distance, y / distance], distance)
}

fn moved_along(from: Point, direction: Point, distance: f64) -> Point {
    [from[0] + direction[0] * distance, from[1] + direction[1] * distance]
}
