//! This process's counters, in Prometheus's text format. No label names a tenant.

use std::{collections::BTreeMap, fmt::Write, sync::Mutex, time::Duration};

use remit_core::{event::Event, task::Status};

use crate::{Remit, lock};

const COUNTERS: [(&str, &str); 11] = [
    ("tasks_created", "Tasks created, children included."),
    ("tasks_finished", "Tasks that ended."),
    ("tasks_recovered", "Running tasks taken over from a driver that was lost."),
    ("model_calls", "Model calls settled."),
    ("tokens", "Tokens that providers reported."),
    ("spent_micro_usd", "Money spent, in millionths of a dollar."),
    ("verdicts", "Verdicts on tool calls."),
    ("tool_results", "Tool calls, by how they came by their result."),
    ("task_errors", "Failures within tasks, whether or not they were retried."),
    ("traces_lost", "Ended tasks whose trace was not exported."),
    ("http_requests", "Requests to the API."),
];
const SECONDS: [f64; 10] = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 30.0];

#[derive(Default)]
pub(crate) struct Metrics {
    /// By name, then by labels as they are written.
    counters: Mutex<BTreeMap<(&'static str, String), u64>>,
    latencies: Mutex<BTreeMap<String, Histogram>>,
}

#[derive(Default)]
struct Histogram {
    within: [u64; SECONDS.len()],
    count: u64,
    sum: f64,
}

fn labels(pairs: &[(&str, &str)]) -> String {
    let mut text = String::with_capacity(64);
    for (name, value) in pairs {
        text.extend([if text.is_empty() { "" } else { "," }, name, "=\""]);
        for letter in value.chars() {
            match letter {
                '\\' | '"' | '\n' => text.extend(letter.escape_default()),
                _ => text.push(letter),
            }
        }
        text.push('"');
    }
    text
}

impl Metrics {
    fn add(&self, name: &'static str, pairs: &[(&str, &str)], amount: u64) {
        if amount > 0 {
            let key = (name, labels(pairs));
            let mut counters = lock(&self.counters);
            let count = counters.entry(key).or_default();
            *count = count.saturating_add(amount);
        }
    }

    pub(super) fn lose_traces(&self, count: usize) {
        self.add("traces_lost", &[], count as u64);
    }

    pub(super) fn observe(&self, event: &Event) {
        let word =
            |field: &'static str| (field, event.data.get(field).and_then(|value| value.as_str()).unwrap_or_default());
        let number = |field: &str| event.data.get(field).and_then(|value| value.as_u64()).unwrap_or(0);
        match event.kind.as_str() {
            "declared" => self.add("tasks_created", &[], 1),
            "task_finished" => self.add("tasks_finished", &[word("status")], 1),
            "status_changed" if word("cause").1 == "recovered" => self.add("tasks_recovered", &[], 1),
            "usage" => {
                self.add("model_calls", &[word("model")], 1);
                self.add("spent_micro_usd", &[("component", "inference")], number("cost_micro_usd"));
                for field in [
                    "input_tokens",
                    "output_tokens",
                    "cache_read_tokens",
                    "cache_write_tokens",
                    "cache_write_long_tokens",
                ] {
                    self.add("tokens", &[("kind", field.trim_end_matches("_tokens"))], number(field));
                }
            }
            "charged" => self.add("spent_micro_usd", &[word("component")], number("cost_micro_usd")),
            "verdict" => self.add("verdicts", &[word("verdict")], 1),
            "tool_result" => self.add("tool_results", &[word("outcome")], 1),
            "error" => self.add("task_errors", &[word("cause")], 1),
            _ => {}
        }
    }
}

impl Remit {
    /// `route` is the pattern that the request matched, and `took` runs to the start of its answer.
    pub fn count_request(&self, method: &str, route: &str, status: &str, took: Duration) {
        self.metrics.add("http_requests", &[("method", method), ("route", route), ("status", status)], 1);
        let (key, seconds) = (labels(&[("method", method), ("route", route)]), took.as_secs_f64());
        let mut latencies = lock(&self.metrics.latencies);
        let histogram = latencies.entry(key).or_default();
        histogram.within.iter_mut().zip(SECONDS).for_each(|(count, bound)| *count += u64::from(seconds <= bound));
        (histogram.count, histogram.sum) = (histogram.count + 1, histogram.sum + seconds);
    }

    /// What only the database knows is left out while it is away, and never given as zero.
    pub async fn metrics(&self) -> String {
        let stored = self.store.survey(|survey| {
            let open = Status::ALL.iter().filter(|status| !status.has_ended());
            let counts = open
                .map(|status| Ok((labels(&[("status", status.as_str())]), survey.count_tasks(*status)?.to_string())));
            Ok((counts.collect::<remit_core::Result<Vec<_>>>()?, survey.stop()?.is_some()))
        });
        let stored = stored.await.ok();
        let mut text = Exposition(String::new());
        let one = |value: usize| [(String::new(), value.to_string())];
        text.family(
            "build_info",
            "gauge",
            "The version.",
            [(labels(&[("version", env!("CARGO_PKG_VERSION"))]), "1".to_owned())],
        );
        text.family("database_up", "gauge", "Whether the database answers.", one(stored.is_some().into()));
        text.family("tasks_driven", "gauge", "Root tasks that this process is running.", one(self.hub.running()));
        if let Some((counts, stopped)) = stored {
            text.family("tasks", "gauge", "Unfinished tasks on all replicas.", counts);
            text.family("stopped", "gauge", "Whether the operator has stopped everything.", one(stopped.into()));
        }
        let counters = lock(&self.metrics.counters);
        for (name, help) in COUNTERS {
            let series = counters.iter().filter(|((counter, _), _)| *counter == name);
            text.family(
                &format!("{name}_total"),
                "counter",
                help,
                series.map(|((_, labels), count)| (labels.clone(), count.to_string())),
            );
        }
        let name = "http_request_duration_seconds";
        text.family(name, "histogram", "Time until the answer starts.", []);
        for (labels, Histogram { within, count, sum }) in lock(&self.metrics.latencies).iter() {
            for (bound, count) in SECONDS.iter().map(f64::to_string).zip(within).chain([("+Inf".to_owned(), count)]) {
                text.sample(&format!("{name}_bucket"), &format!("{labels},le=\"{bound}\""), count);
            }
            text.sample(&format!("{name}_sum"), labels, sum);
            text.sample(&format!("{name}_count"), labels, count);
        }
        text.0
    }
}

struct Exposition(String);

impl Exposition {
    fn family(&mut self, name: &str, kind: &str, help: &str, series: impl IntoIterator<Item = (String, String)>) {
        let _ = writeln!(self.0, "# HELP remit_{name} {help}\n# TYPE remit_{name} {kind}");
        series.into_iter().for_each(|(labels, value)| self.sample(name, &labels, value));
    }

    fn sample(&mut self, name: &str, labels: &str, value: impl std::fmt::Display) {
        let labels = if labels.is_empty() { String::new() } else { format!("{{{labels}}}") };
        let _ = writeln!(self.0, "remit_{name}{labels} {value}");
    }
}
