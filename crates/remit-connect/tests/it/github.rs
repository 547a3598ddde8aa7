use remit_connect::github::{Access, Github, Report, Tokens};
use remit_core::{
    github::{App, Pull},
    id::Id,
    secret::Secret,
    task::Status,
};
use remit_testkit::{
    github::{self, APP_ID, REPOSITORY, TOKEN},
    world::block_on,
};
use serde_json::json;

use crate::loopback;

fn report(result: &str) -> Report {
    let pull = Pull {
        connection: Id::from_bits(1),
        repository: REPOSITORY.to_owned(),
        number: 2,
        commit: "0".repeat(40),
        branch: "changes".to_owned(),
        updated_at: jiff::Timestamp::UNIX_EPOCH,
    };
    let (name, result) = ("review".to_owned(), Some(result.to_owned()));
    Report { name, pull, task: Id::from_bits(1), status: Status::Done, result, link: None, superseded: false }
}

#[test]
fn a_strangers_comment_with_our_marker_is_not_taken_for_ours() {
    let folder = tempfile::tempdir().unwrap();
    let (hub, http) = (github::Github::start(&folder.path().join("hub")), loopback());
    let (site, app) =
        (hub.url.parse().unwrap(), App { id: APP_ID.to_string(), private_key: Secret::new(&hub.private_key) });
    let installed = block_on(Tokens::default().get(&http, &site, &app, REPOSITORY, Access::Comment)).unwrap();
    let copied = json!({"id": 1, "issue": "2", "user": {"id": 9, "type": "User"}, "body": "<!-- remit tag -->"});
    for token in [installed, Secret::new(TOKEN)] {
        hub.state().comments = vec![copied.clone()];
        let github = Github::new(&http, &site, REPOSITORY, token);
        for result in ["First.", "Second."] {
            block_on(github.comment("tag", &report(result))).unwrap();
        }
        let state = hub.state();
        let [theirs, ours] = &state.comments[..] else { panic!("{:?}", state.comments) };
        assert!(*theirs == copied && ours["body"].as_str().unwrap().ends_with("Second."));
    }
}
