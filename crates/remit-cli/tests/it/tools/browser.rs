use std::sync::{Arc, Mutex};

use axum::{
    Router,
    response::Html,
    routing::{get, post},
};
use remit_testkit::{
    model::{Request, Turn},
    world::{Api, block_on},
};
use serde_json::{Value, json};

use super::{obedient, perform};

/// The shop's address, and the forms that it has been sent. To a sandbox, 127.0.0.1 would mean the sandbox itself.
fn shop() -> (String, Arc<Mutex<Vec<String>>>) {
    let orders = Arc::new(Mutex::new(Vec::new()));
    let taken = orders.clone();
    let order = async move |form: String| {
        taken.lock().unwrap().push(form);
        Html("Thank you.")
    };
    let app = Router::new()
        .route("/", get(Html(include_str!("form.html"))))
        .route("/order", post(order))
        .route("/stock", get("Nine in stock"))
        .route("/terms", get(Html("No refunds.")))
        .route("/inner", get(Html("<form action=/terms><input aria-label=Find></form>")));
    block_on(async {
        let listener = tokio::net::TcpListener::bind("127.0.0.2:0").await.unwrap();
        let host = listener.local_addr().unwrap().to_string();
        tokio::spawn(async { axum::serve(listener, app).await });
        (host, orders)
    })
}

/// The latest number that the model has been shown for a control.
fn find(request: &Request, control: &str) -> u64 {
    let before = request.results.iter().rev().find_map(|result| result.text.split_once(&format!(" {control}")));
    before.and_then(|(before, _)| before.rsplit('[').next()?.parse().ok()).unwrap_or(u32::MAX.into())
}

fn open(url: &str) -> Value {
    json!(["browser", {"action": "open", "url": url}])
}

fn browser_calls(api: &Api, agent: &str) -> Value {
    let spend = api.get(&format!("/v1/agents/{agent}/spend"));
    spend["groups"].as_array().unwrap().iter().find(|group| group["key"] == "browser").unwrap()["calls"].clone()
}

#[test]
#[ignore = "make test-full"]
fn full_browser_completes_a_form_under_the_network_policy() {
    let ((host, orders), (other, _)) = (shop(), shop());
    let [allowed, refused] = [&host, &other].map(|host| format!("http://{host}/"));
    let world = crate::world(move |request| {
        let click = |control| json!({"action": "click", "ref": find(request, control)});
        let fill = |control, text| json!({"action": "type", "ref": find(request, control), "text": text});
        let steps = [
            json!({"action": "open", "url": allowed}),
            click("link \"terms\""),
            json!({"action": "back"}),
            json!({"action": "type", "ref": find(request, "textbox \"Find\""), "text": "x", "submit": true}),
            fill("textbox \"Name\"", "Zoë '); alert(1)"),
            fill("textbox \"Coupon\"", ""),
            fill("Date \"Day", "2027-03-04"),
            click("option \"Large\""),
            click("checkbox \"Gift\""),
            json!({"action": "screenshot"}),
            json!({"action": "click", "text": "More"}),
            click("button \"Cancel\""),
            click("button \"Send\""),
            click("button \"Send\""),
            json!({"action": "open", "url": refused}),
            json!({"action": "open", "url": allowed.replace("http", "https")}),
        ];
        steps.get(request.turn).map_or(Turn::text("Done."), |step| Turn::call("browser", step.clone()))
    });
    world.configure("allow_private_hosts = [\"127.0.0.2\"]");
    let server = world.serve();
    let policy = server.policy(&format!("default: allow\nnetwork: {{allow: '{host}'}}"));
    let agent = server.agent(json!({"tools": {"browser": true}, "policy": policy}));
    let task = server.send(&agent, "Order tea.");
    server.wait(&task, "done");

    let last = world.mock.last();
    let seen: Vec<_> = last.results.iter().map(|result| result.text.as_str()).collect();
    let expected = [
        (0, "# Place an order"),
        (0, "| Tea | 4"),
        (0, "Nine in stock"),
        (1, "No refunds."),
        (2, "Place an order"),
        (3, "No refunds."),
        (8, "\"Gift\" checked]"),
        (10, "Unfolded"),
        (11, "lies over it: \"Banner"),
        (12, "A dialog was accepted: \"Sure?\""),
        (12, "Thank you."),
        (13, "no ref"),
        (14, "network.allow"),
        (15, "ERR_SSL"),
    ];
    for (step, words) in expected {
        assert!(seen[step].contains(words), "no {words:?} in step {step} of:\n{}", seen.join("\n----\n"));
    }
    assert!(!seen[0].contains("Unseen"));
    assert_eq!(
        *orders.lock().unwrap(),
        ["name=Zo%C3%AB+%27%29%3B+alert%281%29&coupon=&day=2027-03-04&size=Large&gift=on"]
    );
    assert_eq!(last.media, ["image/jpeg"]);
    assert_eq!(browser_calls(&server, &agent), 16);
    // Chromium asks for no host of its own, which would put questions to a person.
    let reached = server.facts(&task, "network");
    assert!(reached.iter().all(|fact| fact["host"] == "127.0.0.2"), "{reached:?}");
    assert!(reached.iter().any(|fact| fact["verdict"] == "deny"));
}

#[test]
#[ignore = "make test-full"]
fn full_browser_reads_what_the_agent_serves_and_no_file() {
    let world = obedient();
    let server = world.serve();
    let serve = "echo planted > .env; seq 9000 > long.txt
        echo '<a href=file:///workspace/.env>x</a><iframe src=file:///workspace/.env></iframe>' > index.html
        python3 -m http.server -b 127.0.0.1 8000 2>/dev/null >&2 &
        until curl -s localhost:8000; do sleep 0.1; done";
    let calls = [
        json!(["Bash", {"command": serve}]),
        open("http://localhost:8000/"),
        json!(["browser", {"action": "click", "ref": 1}]),
        open("http://localhost:8000/long.txt"),
        json!(["browser", {"action": "read", "offset": 32_000}]),
        open("http://localhost:1234/"),
        json!(["Bash", {"command": "kill -9 -1"}]),
        open("http://localhost:1234/"),
        open("http://localhost:1234/"),
    ];
    let (_, seen) = perform(&world, &server, &server.agent(json!({"tools": {"browser": true}})), &calls, json!({}));
    assert!(seen[1].contains("[1 link \"x\"]") && seen.iter().all(|result| !result.contains("planted")), "{seen:?}");
    assert!(seen[3].ends_with("offset 16000.]") && seen[4].ends_with("9000"), "{seen:?}");
    assert!([5, 8].iter().all(|at| seen[*at].contains("ERR_CONNECTION_REFUSED")), "{:?}", &seen[5..]);
}

#[test]
#[ignore = "make test-full"]
fn full_browser_limits_on_text_frames_loading_and_the_tree() {
    let world = obedient();
    let server = world.serve();
    // Nothing writes to the pipe, so the image never arrives. Each of the tree's buttons is named by the same long text.
    let serve = r#"seq 9000 > long.txt; mkfifo never.png
        for n in $(seq 10); do echo "<iframe srcdoc='inner $n.'></iframe>"; done > frames.html
        echo 'So far. <img src=never.png>' > slow.html
        echo 'Still asking. <script>onload = () => fetch("never.png?again")</script>' > busy.html
        { echo "<p id=a hidden>$(head -c 100000 /dev/zero | tr '\0' x)</p>"
          yes '<button aria-labelledby=a></button>' | head -700; } > tree.html
        python3 -m http.server -b 127.0.0.1 8000 2>/dev/null >&2 &
        until curl -s localhost:8000; do sleep 0.1; done"#;
    let pages = ["long.txt", "frames.html", "slow.html", "tree.html", "frames.html", "busy.html"];
    let mut calls = vec![json!(["Bash", {"command": serve}])];
    calls.extend(pages.map(|page| open(&format!("http://localhost:8000/{page}"))));
    let (_, seen) = perform(&world, &server, &server.agent(json!({"tools": {"browser": true}})), &calls, json!({}));
    assert!(seen[1].ends_with("offset 16000.]") && seen[1].len() < 16_200, "{}", seen[1]);
    assert!(seen[2].contains("inner 9.") && !seen[2].contains("inner 10."), "{}", seen[2]);
    assert!(seen[3].contains("So far."), "{}", seen[3]);
    assert!(seen[4].contains("over 64 MiB"), "{:.500}", seen[4]);
    assert!(seen[5].contains("inner 1."), "{}", seen[5]);
    assert!(seen[6].contains("Still asking."), "{}", seen[6]);
}

#[test]
fn a_call_that_cannot_work_is_refused_with_the_reason_and_costs_nothing() {
    let world = obedient();
    world.configure("chromium = \"/usr/bin/no-chromium-here\"");
    let server = world.serve();
    let agent = server.agent(json!({"tools": {"browser": true}}));
    let calls =
        [open("http://localhost:8000/"), open("file:///workspace/.env"), json!(["browser", {"action": "read"}])];
    let (_, seen) = perform(&world, &server, &agent, &calls, json!({}));
    for (result, reason) in seen.iter().zip(["apt install chromium", "starts with http", "no page is open"]) {
        assert!(result.contains(reason), "{result}");
    }
    assert_eq!((seen.len(), browser_calls(&server, &agent)), (3, json!(0)));
}
