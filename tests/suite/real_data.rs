//! Push-T, against published figures, NumPy and the hand-written loader.

use tensormill::{BatchWriter, Host, Loader, Mode, Pad, StatisticsOptions};
use tensormill_testing::{fixture, pusht, python};

use crate::support::*;

#[test]
#[ignore = "needs TENSORMILL_FIXTURES"]
fn statistics_have_their_reference_values() {
    let dataset = tensormill::open(pusht()).unwrap();
    let options = StatisticsOptions::new().quantiles([0.01, 0.99]);
    let [state, action] =
        ["state", "action"].map(|field| Host::new().statistics(&dataset, field, &options).unwrap());
    let [state, action] = [state, action].map(|it| {
        [it.mean, it.std, it.quantiles[0].values.clone(), it.quantiles[1].values.clone()]
    });
    let expected = [
        [229.111028, 293.311236, 246.496161, 272.362156, 1.819493, 228.239649, 293.989084],
        [101.854705, 96.489485, 63.869593, 65.888387, 1.786102, 101.599575, 96.039290],
        [44.007089, 80.824820, 87.494705, 131.397964, 0.089310, 42.0, 81.0],
        [448.148655, 475.501667, 401.475128, 451.125687, 6.199546, 450.0, 478.0],
    ];
    for (at, expected) in expected.iter().enumerate() {
        let got = [&state[at][..], &action[at]].concat();
        assert!(
            got.len() == 7 && got.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-6),
            "{got:?}"
        );
    }
}

#[test]
#[ignore = "needs TENSORMILL_FIXTURES"]
fn each_horizon_has_its_number_of_windows() {
    let dataset = tensormill::open(pusht()).unwrap();
    let samples = |recipe| {
        Loader::new(&dataset, &recipe)
            .unwrap()
            .epoch(0)
            .map(|batch| batch.unwrap().samples())
            .sum::<usize>()
    };
    let counts = [8, 16, 50, 64].map(|horizon| samples(chunks().window("action", 0..horizon)));
    assert_eq!(counts, [24_208, 22_560, 15_556, 12_696]);
    assert_eq!(samples(chunks().pad_before(1).pad_after(7)), 24_208);
    assert_eq!(samples(chunks().pad(Pad::Edge)), 25_650);
}

#[test]
#[ignore = "needs TENSORMILL_FIXTURES"]
fn every_sample_equals_the_prototypes_and_python_computes_the_same_digest() {
    let recipe = chunks().normalize(Mode::MeanStd).shuffle(false);
    let loader = Loader::new(&tensormill::open(pusht()).unwrap(), &recipe).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let saved = folder.path().join("epoch.npz");
    let mut writer = BatchWriter::create(&saved, loader.schema()).unwrap();
    loader.epoch(0).for_each(|batch| writer.write(&batch.unwrap()).unwrap());
    writer.finish().unwrap();

    let printed =
        python(include_str!("python/prototype.py"), [fixture("prototypes"), pusht(), saved]);
    let (error, their_digest) = printed.trim().split_once(' ').unwrap();
    assert!(error.parse::<f64>().unwrap() < 1e-4, "{error}");
    assert_eq!(their_digest, digest(&loader, 0));
}
