use remit_core::transcript::Part;
use remit_sandbox::{Answer, Checked};
use serde_json::json;

use crate::rig::{Rig, call};

#[tokio::test]
async fn files_are_written_and_read_in_pages() {
    let rig = Rig::new().await;
    rig.ok("Write", json!({ "file_path": "new/./x/../résumé 表.txt", "content": "\u{feff}a\r\nb\r\nc" })).await;
    assert_eq!(rig.on_host("new/résumé 表.txt"), "\u{feff}a\r\nb\r\nc".as_bytes());
    let path = "/workspace/new/résumé 表.txt";
    assert_eq!(rig.ok("Read", json!({ "file_path": path })).await, "1\ta\n2\tb\n3\tc\n");
    let page = rig.ok("Read", json!({ "file_path": path, "offset": 2, "limit": 1 })).await;
    assert_eq!(page, "2\tb\n[There is more. Go on with offset 3.]");
    rig.refused("Read", json!({ "file_path": path, "offset": 9 }), "only 3 lines").await;

    rig.put("long", format!("{}\nend\n", "é".repeat(100_000))).await;
    assert!(rig.ok("Read", json!({ "file_path": "long" })).await.ends_with("é [line cut]\n2\tend\n"));
    rig.put("binary", b"a\0b").await;
    rig.sh("mkfifo /tmp/fifo").await;
    for (path, why) in [("binary", "binary"), ("new", "folder"), ("/tmp/fifo", "not a regular"), ("no", "No such file")]
    {
        rig.refused("Read", json!({ "file_path": path }), why).await;
    }

    rig.put("picture", b"\x89PNG\r\n\x1a\n").await;
    let (name, media_type, data) = ("/workspace/picture".into(), "image/png".into(), "iVBORw0KGgo=".into());
    assert_eq!(
        rig.tool("Read", json!({ "file_path": "picture" })).await.parts,
        [Part::Media { name, media_type, data }]
    );

    let large: Vec<u8> = (0..1_000_000u32).map(|n| (n % 251) as u8).collect();
    rig.put("large", &large).await;
    let fetch = |max| rig.sandbox.read_file("large", Checked::default(), max);
    std::assert_matches!(fetch(1_000_000).await.unwrap(), Answer::Bytes(bytes) if bytes == large);
    std::assert_matches!(fetch(999_999).await.unwrap(), Answer::Done(output) if output.text().contains("the limit is"));
}

#[tokio::test]
async fn an_edit_changes_nothing_else_and_says_why_it_failed() {
    let rig = Rig::new().await;
    let edit = |old: &str, new: &str| json!({ "file_path": "f", "old_string": old, "new_string": new });
    let cases: [(&[u8], _, _, &[u8]); 6] = [
        (b"a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", b"x\r\ny\r\nz\r\nc\r\n"),
        (b"a\r\nb\r\n", "\nb", "\nc", b"a\r\nc\r\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\r\nb\nc\r\n", "b", "b\nb", b"a\r\nb\nb\nc\r\n"),
        (b"a\r\nb\r\n", "a\r\n", "a\n", b"a\nb\r\n"),
        (b"\xef\xbb\xbfcaf\xe9 a\n", " a", " $1", b"\xef\xbb\xbfcaf\xe9 $1\n"),
    ];
    for (before, old, new, after) in cases {
        rig.put("f", before).await;
        rig.ok("Edit", edit(old, new)).await;
        assert_eq!(rig.on_host("f"), after, "{old:?}");
    }

    rig.put("f", "one\n\ttwo\nsame\nsame\nsame\n").await;
    rig.sh("chmod 755 f").await;
    rig.refused("Edit", edit("same", "x"), "3 times, first at lines 3 and 4").await;
    rig.refused("Edit", edit("same\nsame", "x"), "2 times").await;
    rig.refused("Edit", edit("one\n    two", "x"), r#"white space: line 2 is "\ttwo""#).await;
    rig.refused("Edit", edit("one\nthree", "x"), "line 2 is").await;
    rig.refused("Edit", edit("1\tone", "x"), "line numbers").await;
    rig.refused("Edit", edit("", "x"), "empty").await;
    rig.ok("Edit", json!({ "file_path": "f", "old_string": "same\n", "new_string": "", "replace_all": true })).await;
    assert_eq!(rig.sh("cat f; stat -c %a f; ls -A").await, "one\n\ttwo\n755\nf\n");
}

#[tokio::test]
async fn a_link_is_judged_before_it_is_followed() {
    let rig = Rig::new().await;
    rig.sh("mkdir real; echo secret >real/f; ln -s real via; ln -s via/../real/new dangling; ln -s loop loop").await;
    let link = |answer| match answer {
        Answer::Link { path, target } => (path, target),
        other => panic!("{other:?}"),
    };
    let read = json!({ "file_path": "via/f" });
    let links = [link(rig.answer("Read", read.clone()).await)];
    assert_eq!(links[0], ("/workspace/via/f".into(), "/workspace/real/f".into()));
    let judged = Checked { paths: &[], links: &links };
    let answer = rig.sandbox.call(call("Read", &read, judged)).await.unwrap();
    std::assert_matches!(answer, Answer::Done(output) if output.text() == "1\tsecret\n");
    assert_eq!(link(rig.sandbox.read_file("via/f", Checked::default(), 99).await.unwrap()), links[0]);
    assert_eq!(link(rig.answer("Grep", json!({ "pattern": "s", "path": "via" })).await).1, "/workspace/real");
    assert!(rig.sandbox.put_file("via/f", b"").await.is_err());
    rig.refused("Read", json!({ "file_path": "loop" }), "symbolic links").await;
    assert!(rig.sandbox.put_file(&"long".repeat(50_000), b"").await.unwrap_err().message.contains("cut"));

    assert_eq!(
        link(rig.answer("Write", json!({ "file_path": "dangling", "content": "" })).await).1,
        "/workspace/real/new"
    );
    let paths = ["/dev/stderr".into(), "/workspace/dangling".into()];
    let (redirect, checked) = (json!({ "command": "echo >dangling" }), Checked { paths: &paths, links: &[] });
    assert_eq!(link(rig.sandbox.call(call("Bash", &redirect, checked)).await.unwrap()).1, "/workspace/real/new");
    let answer = rig.sandbox.call(call("Read", &json!({ "file_path": "real/f" }), checked)).await.unwrap();
    std::assert_matches!(answer, Answer::Done(output) if output.text().contains("not the path that the policy judged"));
    assert_eq!(rig.sh("ls real; rm via; ln -s /tmp via").await, "f\n");
    assert_eq!(link(rig.sandbox.call(call("Read", &read, judged)).await.unwrap()).1, "/tmp/f");
}

#[tokio::test]
async fn searches_follow_ignore_files_and_the_policy() {
    let rig = Rig::new().await;
    let needle = "needle\n";
    let files = [
        (".gitignore", "built/\n"),
        (".env", needle),
        (".git/config", needle),
        ("built/b.rs", needle),
        ("src/a.rs", "one\r\nNeedle\r\nthree\r\nfour\r\n"),
        ("src/deep/c.rs", needle),
        ("blob", "needle\0"),
    ];
    for (path, text) in files {
        rig.put(path, text).await;
    }
    rig.sh("ln -s .env link").await;
    let globs = [
        (json!({ "pattern": "*.rs" }), "src/a.rs\nsrc/deep/c.rs\n"),
        (json!({ "pattern": "/workspace/src/*.{rs,py}" }), "src/a.rs\n"),
        (json!({ "pattern": "built/*" }), "built/b.rs\n"),
        (json!({ "pattern": "b.rs", "include_ignored": true }), "built/b.rs\n"),
        (json!({ "pattern": "**/*", "path": "src/deep" }), "src/deep/c.rs\n"),
        (json!({ "pattern": "missing/*" }), "No matches."),
    ];
    for (input, found) in globs {
        assert_eq!(rig.ok("Glob", input).await, found);
    }
    let greps = [
        (json!({ "pattern": "needle" }), ".env:1:needle\nsrc/deep/c.rs:1:needle\n"),
        (
            json!({ "pattern": "^needle$", "ignore_case": true, "glob": "*.rs", "files_only": true }),
            "src/a.rs\nsrc/deep/c.rs\n",
        ),
        (
            json!({ "pattern": "N", "path": "src/a.rs", "context": 1 }),
            "src/a.rs-1-one\nsrc/a.rs:2:Needle\nsrc/a.rs-3-three\n",
        ),
        (json!({ "pattern": "^$" }), "No matches."),
    ];
    for (input, found) in greps {
        assert_eq!(rig.ok("Grep", input).await, found);
    }
    rig.refused("Grep", json!({ "pattern": "(" }), "unclosed group").await;
    rig.refused("Glob", json!({ "pattern": "../etc/*" }), "leads out").await;

    // A match in a late buffer, one that a buffer cuts, and one in the last line, which has no end.
    let hay = |lines| "hay\n".repeat(lines);
    rig.put("long/a", hay(100_000) + "pin\nhay\n").await;
    rig.put("long/b", hay(16_383) + "a pin\n").await;
    rig.put("long/c", hay(40_000) + "pin").await;
    let pins = "long/a:100001:pin\nlong/b:16384:a pin\nlong/c:40001:pin\n";
    for pattern in ["pin$", r"\A(a )?pin\z"] {
        assert_eq!(rig.ok("Grep", json!({ "pattern": pattern })).await, pins);
    }
    rig.sh("mkdir -p many/1 many/2 many/3 many/4 && for n in $(seq 100 499); do echo tack > many/${n%??}/$n; done")
        .await;
    let tacks: String = (100..500).map(|n| format!("many/{}/{n}:1:tack\n", n / 100)).collect();
    assert_eq!(rig.ok("Grep", json!({ "pattern": "tack" })).await, tacks);

    rig.put(".env", needle.repeat(500_000)).await;
    let Answer::Found(found) = rig.answer("Grep", json!({ "pattern": "needle" })).await else { panic!() };
    assert_eq!(found.render(|path| path != "/workspace/.env").text(), "src/deep/c.rs:1:needle\n");
}
