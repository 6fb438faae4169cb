//! Host applications in Rust and C, and the plugin tutorial from start to end.

use std::path::Path;
use std::process::Command;

use tensormill_testing::{artifacts, pusht};

use crate::support::*;

const RECIPE: &str = "normalize = 'mean-std'\n[fields.state]\n[fields.action]\nwindow = '0:16'\n";

/// Compiles one of the C examples against the generated header and the shared library.
fn c_example(scratch: &Scratch, name: &str) -> Command {
    let api = Path::new(&std::env::var("CARGO_MANIFEST_DIR").unwrap()).with_file_name("c");
    let config = cbindgen::Config::from_file(api.join("cbindgen.toml")).unwrap();
    let header = cbindgen::Builder::new().with_config(config).with_src(api.join("src/lib.rs"));
    header.generate().unwrap().write_to_file(scratch.path("tensormill.h"));

    let mut cc =
        scratch.command("cc", &format!("-std=c99 -Wall -Wextra -Werror -pedantic -I. -o {name}"));
    let library = artifacts().join("deps");
    cc.arg(api.join(format!("examples/{name}.c"))).arg("-L").arg(&library);
    succeeds(cc.arg("-ltensormill_c").arg(format!("-Wl,-rpath,{}", library.display())));
    scratch.command(scratch.path(name), "")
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
    assert_eq!(succeeds(c_example(&scratch, "train").args(["d.npz", "r.toml"])), expected);

    for (arguments, said) in [
        ("d.npz", "error 3: the argument `path` is null\n"),
        ("absent r.toml", "error 2: absent: "),
    ] {
        let stderr = scratch.command(scratch.path("train"), arguments).output().unwrap().stderr;
        assert!(String::from_utf8(stderr).unwrap().starts_with(said));
    }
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
    std::fs::remove_dir_all(scratch.path("shift")).unwrap();
    let first_state =
        |path| tensormill::open(path).unwrap().field("state").unwrap().read(0..1).unwrap().to_f64();
    let raw = first_state(pusht.into()).into_iter().map(|value| value.to_string());
    let printed = succeeds(c_example(&scratch, "deploy").arg("policy.frozen").args(raw));
    let printed =
        Vec::from_iter(printed.split_whitespace().map(|it| f64::from(it.parse::<f32>().unwrap())));
    assert_eq!(printed[..5], first_state(scratch.path("e.npz")));
    // A prediction of 0, shifted back by 1, is one deviation below Push-T's mean action.
    let expected = [228.239649 - 101.599575, 293.989084 - 96.039290];
    assert!((0..2).all(|at| (printed[5 + at] - expected[at]).abs() < 1e-4), "{printed:?}");
}
