//! Host applications in Rust and C, and the plugin tutorial from start to end.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tensormill_testing::{artifacts, pusht, python};

use crate::support::*;

const RECIPE: &str = "normalize = 'mean-std'\n[fields.state]\n[fields.action]\nwindow = '0:16'\n";

fn c_api() -> PathBuf {
    Path::new(&std::env::var("CARGO_MANIFEST_DIR").unwrap()).with_file_name("c")
}

/// Generates `tensormill.h`.
pub fn c_header(scratch: &Scratch) {
    let config = cbindgen::Config::from_file(c_api().join("cbindgen.toml")).unwrap();
    let header = cbindgen::Builder::new().with_config(config).with_src(c_api().join("src/lib.rs"));
    header.generate().unwrap().write_to_file(scratch.path("tensormill.h"));
}

/// Compiles a file of `host/c` against the folder's header and the shared library.
pub fn c_program(scratch: &Scratch, file: &str) -> Command {
    let mut cc = scratch.command("cc", "-std=c99 -Wall -Wextra -Werror -pedantic -I. -o program");
    let library = artifacts().join("deps");
    cc.arg(c_api().join(file)).arg("-L").arg(&library);
    succeeds(cc.arg("-ltensormill_c").arg(format!("-Wl,-rpath,{}", library.display())));
    let mut program = scratch.command(scratch.path("program"), "");
    // Cargo's own search path leads first to whatever an earlier `cargo build` has left.
    program.env_remove("LD_LIBRARY_PATH");
    program
}

#[test]
fn c_freezes_a_recipe_and_takes_one_ranks_share_of_it() {
    let scratch = Scratch::new();
    let episodes = c_api().join("../../tests/compatibility/0.1/episodes.npz");
    fs::copy(episodes, scratch.path("d.npz")).unwrap();
    scratch.write(
        "r.toml",
        format!(
            "validation = 0.5
{RECIPE}"
        ),
    );
    c_header(&scratch);
    let said = succeeds(&mut c_program(&scratch, "tests/options.c"));
    let share = "--part validation --rank 1 --world-size 3";
    let report = scratch.json(&format!("batches d.npz --recipe r.toml {share}"));
    let version = env!("CARGO_PKG_VERSION");
    assert_eq!(
        said,
        format!(
            "{version} {}
",
            report["digest"].as_str().unwrap()
        )
    );
    scratch.text("freeze d.npz --recipe r.toml --out r.frozen");
    let [by_c, by_command] = ["c.frozen", "r.frozen"].map(|it| fs::read(scratch.path(it)).unwrap());
    assert!(by_c == by_command);
}

#[test]
#[ignore = "needs TENSORMILL_PYTHON"]
fn c_and_rust_get_a_camera_and_its_tasks() {
    const WRITE: &str = "import sys, pathlib; sys.path.insert(0, sys.argv[1]); \
        import video_files as it; it.write_dataset(pathlib.Path(sys.argv[2]), [9], it.AV1)";
    let scratch = Scratch::new();
    python(WRITE, [c_api().with_file_name("python/tests"), scratch.path("robot")]);
    scratch.write(
        "r.toml",
        "preset = 'lerobot'\nshuffle = false\nbatch_size = 4\nimage.size = [8, 8]",
    );
    c_header(&scratch);
    let said = succeeds(&mut c_program(&scratch, "tests/cameras.c"));

    let report = scratch.json("batches robot --recipe r.toml --frame-cache frames");
    assert_eq!(report["decoding"]["observation.images.top"]["frames"], 0);
    let digest = report["digest"].as_str().unwrap();
    let tasks = "stack the cups\n".repeat(7) + &"把杯子叠起来\n".repeat(2);
    assert_eq!(said, format!("{tasks}{digest}\n"));
    let mut in_rust = scratch.command(artifacts().join("examples/train"), "robot r.toml");
    assert_eq!(succeeds(&mut in_rust), format!("9 {digest}\n"));
}

#[test]
fn hosts_in_rust_and_c_print_the_commands_digest() {
    let scratch = Scratch::new();
    scratch.text("demo --window action=0 --normalize none --no-shuffle --out d.npz");
    scratch.write("r.toml", format!("{RECIPE}[[transform]]\nuse = 'noise'"));
    let report = scratch.json("batches d.npz --recipe r.toml");
    let expected = format!("{} {}\n", report["samples"], report["digest"].as_str().unwrap());
    assert_eq!(
        succeeds(&mut scratch.command(artifacts().join("examples/train"), "d.npz r.toml")),
        expected
    );
    c_header(&scratch);
    let mut train = c_program(&scratch, "examples/train.c");
    assert_eq!(succeeds(train.args(["d.npz", "r.toml"])), expected);

    for (arguments, said) in [
        ("d.npz", "error 3: the argument `path` is null\n"),
        ("absent r.toml", "error 2: absent: "),
    ] {
        let stderr = scratch.command(scratch.path("program"), arguments).output().unwrap().stderr;
        assert!(String::from_utf8(stderr).unwrap().starts_with(said));
    }
}

#[test]
fn rust_and_c_run_a_plugin_on_their_own_tensors() {
    let scratch = Scratch::new();
    scratch.add_plugin("clip");
    let mut in_rust = scratch.command(artifacts().join("examples/host"), "");
    assert_eq!(succeeds(&mut in_rust), "[0.5, 1.0, -1.0, 0.0]\n");
    c_header(&scratch);
    assert_eq!(succeeds(c_program(&scratch, "examples/host.c").arg("clip.wasm")), "0.5 1 -1 0 ");
}

#[test]
#[ignore = "needs TENSORMILL_FIXTURES"]
fn the_tutorial_on_real_data() {
    let (scratch, pusht) = (Scratch::new(), pusht().display().to_string());
    // Outside the scratch folder, so that the SDK's dependencies are not built anew in every run.
    let target = artifacts().join("tutorial");
    let in_crate = |program: &str, arguments: &str| {
        let mut command = scratch.command(program, arguments);
        succeeds(command.current_dir(scratch.path("shift")).env("CARGO_TARGET_DIR", &target))
    };
    scratch.text("plugin new shift");
    assert_eq!(scratch.error("plugin new shift"), "shift: it exists already");
    assert!(in_crate("cargo", "test --lib").contains("1 passed"));

    let source = scratch.read("shift/src/lib.rs").replace("x * self.factor", "x + self.factor");
    scratch.write("shift/src/lib.rs", source.replace("x / self.factor", "x - self.factor"));
    in_crate(PROGRAM, "plugin build");
    in_crate(PROGRAM, "eval shift.wasm --suite suite.toml --update");
    assert!(
        in_crate(PROGRAM, "eval shift.wasm --suite suite.toml").contains("ok      demo: digest")
    );

    let plugin = scratch.json("plugin inspect shift/shift.wasm");
    assert_eq!(
        (&plugin["interfaces"][0], &plugin["wit_version"]),
        (&"transform".into(), &"0.1.0".into())
    );
    let steps = "[[transform]]\nuse = 'normalize'\n[[transform]]\nuse = 'shift/shift.wasm'";
    scratch.write(
        "r.toml",
        format!("{RECIPE}{steps}\nsha256 = {}\nconfig = {{ factor = 1.0 }}", plugin["sha256"]),
    );
    let report =
        scratch.json(&format!("batches {pusht} --recipe r.toml --strict --no-shuffle --out e.npz"));
    assert_eq!(report["samples"], 22_560);

    scratch.text(&format!("freeze {pusht} --recipe r.toml --out policy.frozen"));
    fs::remove_dir_all(scratch.path("shift")).unwrap();
    let first_state =
        |path| tensormill::open(path).unwrap().field("state").unwrap().read(0..1).unwrap().to_f64();
    let raw = first_state(pusht.into()).into_iter().map(|value| value.to_string());
    c_header(&scratch);
    let printed = succeeds(c_program(&scratch, "examples/deploy.c").arg("policy.frozen").args(raw));
    let printed =
        Vec::from_iter(printed.split_whitespace().map(|it| f64::from(it.parse::<f32>().unwrap())));
    assert_eq!(printed[..5], first_state(scratch.path("e.npz")));
    // A prediction of 0, shifted back by 1, is one deviation below Push-T's mean action.
    let expected = [228.239649 - 101.599575, 293.989084 - 96.039290];
    assert!((0..2).all(|at| (printed[5 + at] - expected[at]).abs() < 1e-4), "{printed:?}");
}
