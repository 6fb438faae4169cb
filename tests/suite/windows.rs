//! Which frames end up in a batch.

use tensormill::{DType, Dataset, Host, Loader, Offsets, Pad, Part, Recipe, Tensor};

use crate::support::*;

fn in_order(offsets: impl Into<Offsets>) -> Recipe {
    Recipe::new().window("frame", offsets).shuffle(false).batch_size(2)
}

#[test]
fn choosing_one_episode_gives_its_frames_with_no_false_padding() {
    let loader =
        Loader::new(&numbered(&[4, 7, 12]), &in_order(-1..2).pad(Pad::Edge).episodes(vec![1]))
            .unwrap();
    assert_eq!(values(&loader, "frame"), [4., 4., 5., 4., 5., 6., 5., 6., 6.]);
    assert_eq!(values(&loader, "frame_is_pad"), [1., 0., 0., 0., 0., 0., 0., 0., 1.]);
}

#[test]
fn episodes_that_are_not_neighbours_are_joined() {
    let recipe = in_order(Offsets::strided(0..3, 2)).episodes(vec![2, 0]);
    let loader = Loader::new(&numbered(&[4, 7, 11]), &recipe).unwrap();
    assert_eq!(values(&loader, "frame"), [0., 2., 1., 3., 7., 9., 8., 10.]);
}

#[test]
fn short_episodes_give_no_windows_and_are_counted() {
    let loader = Loader::new(&numbered(&[2, 2, 6, 9]), &in_order(0..4)).unwrap();
    assert_eq!(values(&loader, "frame"), [2., 3., 4., 5.]);
    assert_eq!(loader.outline().short_episodes, 3);
}

#[test]
fn one_offset_drops_the_time_axis_and_a_range_of_one_keeps_it() {
    let shape = |recipe| {
        Loader::new(&numbered(&[5]), &recipe).unwrap().take(0, &[1, 0]).unwrap()["frame"]
            .shape()
            .to_vec()
    };
    assert_eq!([shape(in_order(1)), shape(in_order(1..2))], [vec![2], vec![2, 1]]);
}

#[test]
fn frames_of_every_width_are_copied_whole() {
    for width in (0..70).chain([127, 128, 129, 1000]) {
        let bytes = Vec::from_iter((0..9 * width).map(|at| (at % 251) as u8));
        let frames = Tensor::from_bytes(DType::UInt8, vec![9, width], bytes.clone()).unwrap();
        let loader = Loader::new(
            &Dataset::from_tensors([("frame", frames)], None).unwrap(),
            &in_order(0..2),
        );
        let expected = [&bytes[7 * width..], &bytes[..2 * width]].concat();
        assert_eq!(loader.unwrap().take(0, &[7, 0]).unwrap()["frame"].bytes(), expected);
    }
}

#[test]
fn validation_shares_no_frame_with_training() {
    let (dataset, recipe) = (numbered(&[3, 6, 9, 12, 15]), in_order(0).validation(0.4));
    let part =
        |part| values(&Loader::builder(&dataset, &recipe).part(part).build().unwrap(), "frame");
    let (mut frames, held_out) = (part(Part::Train), part(Part::Validation));
    assert_eq!(held_out.len(), 6);
    frames.extend(held_out);
    frames.sort_by(f64::total_cmp);
    assert_eq!(frames, Vec::from_iter((0..15).map(f64::from)));
}

#[test]
fn prefetching_changes_nothing() {
    let recipe = chunks().window("action", 0..40).batch_size(4000);
    let with = |host| digest(&loader(&demo(), &recipe, &host).unwrap(), 3);
    assert_eq!(with(Host::new().threads(3)), with(Host::new().threads(1)));
}
