//! Bad input gets one line that names the file, the field and the cause.

use crate::support::*;

/// The error of a `batches` run, which must leave no file behind and an earlier one untouched.
fn refusal(options: &str, spoil: impl FnOnce(&Scratch)) -> String {
    let scratch = Scratch::with_store();
    spoil(&scratch);
    scratch.write("out/e.npz", "earlier");
    let error = scratch.error(&format!("batches d.zarr {options} --out out/e.npz"));
    assert_eq!(
        (scratch.list("out"), scratch.read("out/e.npz")),
        (vec!["e.npz".into()], "earlier".into())
    );
    error
}

#[track_caller]
fn assert_names(error: String, field: &str, cause: &str) {
    let has_place = error.starts_with(&format!("d.zarr: field '{field}': "));
    assert!(has_place && error.contains(cause), "{error}");
}

#[test]
fn damaged_stores() {
    const POINTER: &str = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 24\n";
    assert_names(refusal("", |it| it.ends(&[5, 3, 6])), "episode_ends", "not sorted");
    assert_names(refusal("", |it| it.ends(&[4, 7])), "episode_ends", "past the data");
    assert_names(
        refusal("", |it| it.floats("d.zarr/data/y", &[5], &[0.0; 5])),
        "y",
        "it has 5 frames, but field 'x' has 6",
    );
    assert_names(refusal("", |it| it.write("d.zarr/data/y/0.0", [1, 2, 3])), "y", "0.0");
    assert_names(refusal("", |it| it.write("d.zarr/data/x/0", POINTER)), "x", "Git LFS pointer");
    assert_names(
        refusal("--window y=0", |it| it.floats("d.zarr/data/y", &[1 << 40, 2], &[])),
        "y",
        "TB",
    );
    assert_names(
        refusal("--window y=0", |it| it.floats("d.zarr/data/y", &[1 << 40, 1 << 40], &[])),
        "y",
        "overflow",
    );
    let all_nan = |it: &Scratch| it.floats("d.zarr/data/y", &[6, 2], &[1.0, f32::NAN].repeat(6));
    assert_names(refusal("--normalize mean-std", all_nan), "y", "column 1 has no finite value");
}

#[test]
fn impossible_requests() {
    let refusal = |options| refusal(options, |_| {});
    assert_names(refusal("--window X=0"), "X", "did you mean 'x'?");
    assert!(
        refusal("--window x=0:5")
            .starts_with("d.zarr: chunk-sampler: no windows: one needs an episode of 5 frames")
    );
    assert_eq!(
        refusal("--world-size 7"),
        "d.zarr: chunk-sampler: fewer windows (6) than ranks (7)"
    );
    assert_eq!(refusal("--episodes 2"), "d.zarr: chunk-sampler: there is no episode 2 among 2");
    assert_eq!(refusal("--batch-size 0"), "the batch size must be at least 1");
}

#[test]
fn a_misspelt_recipe_key() {
    let error = refusal("--recipe r.toml", |it| it.write("r.toml", "seed = 1\nshufle = true\n"));
    assert_eq!(error, "r.toml: line 2: unknown key 'shufle'; did you mean 'shuffle'?");
}

#[test]
fn a_plugin_that_fails_mid_epoch_leaves_no_file_and_cannot_steer_the_terminal() {
    let error = refusal("--window action=0 --recipe r.toml --plugins .", |it| {
        it.add_plugin("misbehaving");
        it.floats("d.zarr/data/action", &[6], &[0.0; 6]);
        it.write("r.toml", "[[transform]]\nuse = 'misbehaving'\nconfig = { fault = 'panic' }");
    });
    assert!(error.starts_with(r"plugin 'misbehaving' panicked: \u{1b}[2J\n::error::"), "{error}");
}

#[test]
fn absent_chunks_are_a_warning_or_under_strict_an_error() {
    let scratch = Scratch::with_store();
    std::fs::remove_file(scratch.path("d.zarr/data/y/0.0")).unwrap();
    for command in ["info d.zarr", "stats d.zarr", "batches d.zarr"] {
        let (output, error) = (scratch.run(command), scratch.error(&format!("{command} --strict")));
        assert!(output.status.success());
        assert_eq!(String::from_utf8(output.stderr).unwrap(), format!("warning: {error}\n"));
        assert_names(error, "y", "1 of 1 chunks are absent");
    }
    assert_eq!(scratch.json("batches d.zarr --window x=0 --strict")["samples"], 6);
}

#[test]
fn an_unreadable_field_hinders_only_those_who_ask_for_it() {
    let scratch = Scratch::with_store();
    scratch.array("d.zarr/data/z", "<c8", &[6], [0; 48]);
    assert_eq!(scratch.json("batches d.zarr")["samples"], 6);
    assert_names(scratch.error("batches d.zarr --strict"), "z", "complex");
    assert_names(scratch.error("stats d.zarr --field z"), "z", "complex");
}

#[test]
fn an_output_never_replaces_an_input() {
    let scratch = Scratch::with_store();
    scratch.text("batches d.zarr --out d.npz");
    scratch.add_plugin("clip");
    scratch.write("r.toml", "[[transform]]\nuse = 'clip.wasm'");
    for command in [
        "freeze d.zarr --normalize min-max --out d.zarr/data/x/0",
        "freeze d.zarr --recipe r.toml --out clip.wasm",
        "eval clip.wasm --junit clip.wasm",
    ] {
        assert!(scratch.error(command).ends_with("would be replaced"));
    }
    assert_eq!(
        scratch.error("batches d.npz --out ./d.npz"),
        "./d.npz: it is an input, and would be replaced"
    );
}

#[test]
fn a_huge_file_in_a_small_ones_place_is_refused_unread() {
    let scratch = Scratch::with_store();
    scratch.add_plugin("clip");
    std::fs::File::create(scratch.path("huge")).unwrap().set_len(4_000_000_001).unwrap();
    for (arguments, most) in [
        ("batches d.zarr --recipe huge", "16.0 MB"),
        ("graph batches d.zarr --recipe huge", "16.0 MB"),
        ("eval clip.wasm --suite huge", "16.0 MB"),
        ("perf tables huge", "4.00 GB"),
    ] {
        assert_eq!(
            scratch.error(arguments),
            format!("huge: it is too large; at most {most} are read")
        );
    }
    scratch.write("r.toml", format!("seed = 1 #{}", " ".repeat(16_000_000 - 10)));
    assert_eq!(scratch.json("batches d.zarr --recipe r.toml")["samples"], 6);
}
