//! `remit demo`.

use remit_testkit::world::Ran;

use crate::scripted;

#[test]
fn the_demo_allows_denies_and_asks_then_shows_the_diff_and_cost() {
    let ran = scripted([]).run(&["demo", "--yes"]);
    let shown = ran.expect(0);
    for expected in
        ["scripted", "allowed Bash", "denied  Read", "asks    Edit", "PASS", "+    echo $(( $1 * $2 ))", "Cost: $0.0"]
    {
        assert!(shown.contains(expected), "no {expected:?} in:\n{shown}");
    }
    assert!(!shown.contains("not-for-the-agent"));
}

#[test]
fn the_demo_changes_nothing_when_the_approval_is_refused() {
    let ran = scripted([]).run_with_input(&["demo"], "n not today\n");
    assert!(ran.expect(0).contains("Their note: not today") && ran.stdout.contains("No files were changed"), "{ran:?}");
}

#[test]
fn the_demo_leaves_nothing_in_the_configured_blob_store() {
    let mut world = scripted([]);
    world.env.push(("REMIT_BLOBS".to_owned(), format!("file://{}", world.path("bucket").display())));
    let mut command = world.command();
    Ran::of(command.env_remove("REMIT_DATA").args(["demo", "--yes"]), "").expect(0);
    assert!(!world.path("bucket").exists());
}
