//! `tensormill users`, and `eval` on a rule.

use serde_json::{Value, json};
use tensormill::{UserState, UserStore};

use crate::support::*;

/// A folder with the store `s`, which holds `ana` and a user whose id would clear the screen.
fn with_users() -> Scratch {
    let scratch = Scratch::new();
    let mut store = UserStore::open(2, scratch.path("s")).unwrap();
    for id in ["ana", "\x1b[2J"] {
        let (z_long, z_short) = (vec![3.0, 4.0], vec![0.1, 0.0]);
        store
            .save_state(UserState { user_id: id.into(), z_long, z_short, reward_ma: 0.5 })
            .unwrap();
    }
    store.persist().unwrap();
    scratch
}

fn ana(z_long: [f64; 2], z_short: [f64; 2], reward_ma: f64) -> Value {
    json!({ "user_id": "ana", "z_long": z_long, "z_short": z_short, "reward_ma": reward_ma })
}

#[test]
fn users_are_listed_shown_moved_and_deleted() {
    let scratch = with_users();
    assert_eq!(scratch.text("users list s"), "2 users with k = 2\n\n\\u{1b}[2J\nana\n");
    assert!(scratch.text("users show s ana").contains("[3, 4], norm 5"));
    assert!(!scratch.text("users show s \x1b[2J").contains('\x1b'));
    assert_eq!(scratch.json("users export s all.npz"), json!({ "exported": 2 }));
    assert_eq!(scratch.json("users import new/t all.npz"), json!({ "imported": 2 }));
    assert_eq!(scratch.json("users show new/t ana"), ana([3.0, 4.0], [0.1, 0.0], 0.5));
    assert_eq!(scratch.json("users delete new/t \x1b[2J"), json!({ "deleted": 1 }));
    assert_eq!(scratch.json("users list new/t"), json!({ "k": 2, "count": 1, "users": ["ana"] }));

    assert_eq!(scratch.json("users end-visit s ana"), ana([3.0, 4.0], [0.0; 2], 0.5));
    assert_eq!(scratch.json("users reset s ana"), ana([0.0; 2], [0.0; 2], 0.0));
    scratch.add_plugin("misbehaving-rule");
    let replaced = scratch.json("users reset s ana --component user-state=misbehaving-rule.wasm");
    assert_eq!(replaced, ana([1.0; 2], [0.0; 2], 0.0));
    assert!(scratch.error("users import s all.npz").contains("another state for user 'ana'"));
    scratch.text("users import s all.npz --replace");
    assert_eq!(scratch.json("users show s ana"), ana([3.0, 4.0], [0.1, 0.0], 0.5));
}

#[test]
fn mistakes_are_named_and_make_no_file_or_user() {
    let scratch = with_users();
    scratch.text("users export s all.npz");
    scratch.write("notes", "These are no users.");
    scratch.add_plugin("clip");
    for (arguments, cause) in [
        ("list absent", "absent: No such file"),
        ("list .", "it is not a file"),
        ("list notes", "no SQLite database"),
        ("list all.npz", "it has no store beside it yet"),
        ("show s bob", "s: it has no user 'bob'"),
        ("reset s bob", "s: it has no user 'bob'"),
        ("delete s bob", "s: it has no user 'bob'"),
        ("export s s", "must end in .npz"),
        ("import t notes", "notes: it is truncated, damaged or no npz"),
        ("reset s ana --component user-state=clip.wasm", "does not export the user-state"),
    ] {
        let said = scratch.error(&format!("users {arguments}"));
        assert!(said.contains(cause), "{said}");
    }
    assert_eq!(scratch.list("."), ["all.npz", "clip.wasm", "notes", "s"]);
    assert_eq!(scratch.json("users list s")["count"], 2);
    scratch.text("users import all.npz all.npz");
    assert_eq!(scratch.json("users list all.npz")["count"], 2);
}

#[test]
fn eval_holds_a_rule_to_its_contract_and_its_digest() {
    let scratch = Scratch::new();
    ["user-state", "misbehaving-rule"].iter().for_each(|name| scratch.add_plugin(name));
    let failures = |arguments: &str| {
        let output = scratch.run(&format!("eval {arguments} --json"));
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        let checks = report["checks"].as_array().unwrap().iter();
        let failed = checks.filter(|check| check["outcome"] == "failed");
        Vec::from_iter(failed.map(|check| check["name"].as_str().unwrap().to_owned()))
    };
    scratch.write("suite.toml", "[[case]]\nname = 'defaults'\n");
    assert!(failures("user-state.wasm --suite suite.toml --update").is_empty());
    assert!(failures("user-state.wasm --suite suite.toml").is_empty());

    let case = |fault| format!("[[case]]\nname = '{fault}'\nconfig = {{ fault = '{fault}' }}\n");
    let more = String::from_iter(["nan-score", "keeps-state"].map(case));
    scratch.write("suite.toml", scratch.read("suite.toml") + &more);
    assert_eq!(
        failures("misbehaving-rule.wasm --suite suite.toml"),
        [
            "digest",
            "runs as it declares",
            "same bits on a second run",
            "same bits alone as in a batch",
            "takes one candidate or none"
        ]
    );
}
