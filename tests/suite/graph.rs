//! Graphs on a GPU that has no room. The Python tests compare their steps with the prototype's.

use tensormill::graph::{AutoGraph, GraphRecipe};
use tensormill::{Dataset, Gpu, GraphFolder, Host, Tensor};

#[test]
#[ignore = "needs a wgpu adapter"]
fn a_graph_falls_back_to_the_cpu_only_if_the_gpu_has_no_room() {
    let values = Vec::from_iter((0..1_000_000).map(|cell| cell as f32));
    let arrays = [
        ("x", Tensor::from_slice(&[100, 10_000], &values).unwrap()),
        ("edges", Tensor::from_slice::<i64>(&[2, 0], &[]).unwrap()),
    ];
    let recipe = b"window = 1\ngroup = [{ name = 'x', sources = [{ array = 'x' }] }]";
    let folder = GraphFolder::new(
        Dataset::from_tensors(arrays, None).unwrap(),
        GraphRecipe::parse("graph.toml", recipe).unwrap(),
    );
    let load = |budget| {
        let gpu = Gpu::new().map(|gpu| gpu.memory_budget(budget));
        folder.load_auto(&Host::new(), gpu, 16).unwrap()
    };
    assert!(matches!(load(100_000_000), AutoGraph::Gpu(_)));
    let AutoGraph::Cpu(graph) = load(3_000_000) else { panic!("4 MB do not fit in 3") };
    let window = graph.window(3, &[7, 2], 0).unwrap();
    assert_eq!(window["x"].as_slice::<f32>().unwrap(), [30_007.0, 30_002.0]);
}
