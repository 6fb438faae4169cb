//! Has Cargo notice files that are added to the viewer's checked-in build, or removed from it.

fn main() {
    println!("cargo::rerun-if-changed=site");
}
