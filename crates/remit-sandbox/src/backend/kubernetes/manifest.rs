//! The pod that is asked for. It meets the `baseline` Pod Security Standard.

use std::path::Path;

use serde_json::{Value, json};

use super::{HOLD, Piece, SINGLE, arrive::START, ceiling_mb, role};
use crate::{
    KubernetesConfig, SandboxConfig,
    backend::{DEFAULT_IMAGE, PROGRAM},
    mounts::{HOME, UNPRIVILEGED},
    wire::VERSION,
};

pub const LABEL: (&str, &str) = ("remit", "sandbox");
pub const PORTER: &str = "porter";
/// The kubelet mounts a file of the node that anyone may write, and copies it into the pod's status. Here it is outside
/// what Landlock lets commands write, and in a folder that the usual images keep shut.
const LAST_WORDS: &str = "/root/termination-log";
/// The kubelet sets `KUBERNETES_` and each of these even without service links, unless the pod does.
#[rustfmt::skip]
const SERVICE_VARIABLES: &[&str] = &[
    "SERVICE_HOST", "SERVICE_PORT", "SERVICE_PORT_HTTPS", "PORT", "PORT_443_TCP", "PORT_443_TCP_PROTO",
    "PORT_443_TCP_PORT", "PORT_443_TCP_ADDR",
];

pub fn pod(
    name: &str,
    config: &SandboxConfig,
    cluster: &KubernetesConfig,
    image: Option<&str>,
    cargo: &[Piece],
) -> Value {
    let limits = &config.limits;
    let blanks: Vec<_> = SERVICE_VARIABLES.iter().map(|name| json!({"name": format!("KUBERNETES_{name}")})).collect();
    let container = |name: &str, image: &str, command: &[&str], mounts: &[Value], memory_mb: u64| {
        json!({
            "name": name, "image": image, "command": command, "env": blanks, "volumeMounts": mounts,
            // Without requests, the scheduler would set the whole limit aside.
            "resources": {
                "requests": {"memory": format!("{}Mi", memory_mb.min(64)), "cpu": "10m"},
                "limits": {"memory": format!("{memory_mb}Mi")},
            },
            "securityContext": {
                "allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]},
            },
            "terminationMessagePath": LAST_WORDS,
            "terminationMessagePolicy": "FallbackToLogsOnError",
        })
    };

    let mut volumes = vec![json!({"name": "program", "emptyDir": {}})];
    let ceiling = format!("{}Mi", ceiling_mb(limits.disk_mb));
    volumes.push(json!({"name": "files", "emptyDir": {"sizeLimit": ceiling}}));
    let mut seen = vec![json!({"name": "program", "mountPath": PROGRAM, "readOnly": true})];
    let free = |folder: &&str| cargo.iter().all(|piece| piece.target != Path::new(folder));
    for (number, folder) in ["/tmp", "/var/tmp", HOME].into_iter().filter(free).enumerate() {
        let (name, size) = (format!("scratch-{number}"), format!("{}Mi", limits.scratch_mb()));
        volumes.push(json!({"name": name, "emptyDir": {"medium": "Memory", "sizeLimit": size}}));
        seen.push(json!({"name": name, "mountPath": folder}));
    }
    seen.extend(cargo.iter().enumerate().map(|(number, piece)| {
        let path = if piece.is_folder { number.to_string() } else { format!("{number}/{SINGLE}") };
        json!({"name": "files", "subPath": path, "mountPath": piece.target, "readOnly": !piece.writable})
    }));

    let image = image.or(config.image.as_deref()).unwrap_or(DEFAULT_IMAGE);
    let mut sandbox = container("sandbox", image, &["/bin/sh", START], &seen, limits.memory_mb);
    if let Some(cpus) = limits.cpus {
        sandbox["resources"]["limits"]["cpu"] = json!(cpus.to_string());
    }
    let hold = json!({"name": "files", "mountPath": HOLD});
    let both = [hold.clone(), json!({"name": "program", "mountPath": PROGRAM})];
    let folders: Vec<_> = cargo.iter().map(|piece| piece.is_folder).collect();
    let install = ["remit", role::INSTALL, &json!([VERSION, folders]).to_string()];
    let secrets: Vec<_> = cluster.image_pull_secrets.iter().map(|name| json!({"name": name})).collect();
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": {LABEL.0: LABEL.1, "sidecar.istio.io/inject": "false"}},
        "spec": {
            "initContainers": [container("install", &cluster.helper_image, &install, &both, 256)],
            "containers": [sandbox, container(PORTER, &cluster.helper_image, &["remit", role::ANCHOR], &[hold], 1024)],
            "volumes": volumes,
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 1,
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "hostname": "sandbox",
            "dnsPolicy": "None",
            "dnsConfig": {"nameservers": ["127.0.0.1"]},
            "securityContext": {"runAsNonRoot": true, "runAsUser": UNPRIVILEGED, "runAsGroup": UNPRIVILEGED},
            "runtimeClassName": config.runtime,
            "imagePullSecrets": secrets,
            "nodeSelector": cluster.node_selector,
            "tolerations": cluster.tolerations,
        },
    })
}

/// What admission has given the sandbox's container beyond what was asked, such as a cloud identity.
pub fn additions(asked: &Value, made: &Value) -> Vec<String> {
    let given = |pod: &Value| -> Vec<String> {
        let containers = pod["spec"]["containers"].as_array().into_iter().flatten();
        let lists = containers.filter(|container| container["name"] == "sandbox").flat_map(|container| {
            ["volumeMounts", "env", "envFrom"].map(|list| container[list].as_array().into_iter().flatten())
        });
        let name = |item: &Value| item.get("mountPath").or(item.get("name")).unwrap_or(item).to_string();
        lists.flatten().map(name).collect()
    };
    let asked = given(asked);
    given(made).into_iter().filter(|name| !asked.contains(name)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_admission_adds_is_named() {
        let asked = pod("one", &SandboxConfig::default(), &KubernetesConfig::default(), None, &[]);
        let mut made = asked.clone();
        assert!(additions(&asked, &made).is_empty());
        let sandbox = &mut made["spec"]["containers"][0];
        sandbox["volumeMounts"].as_array_mut().unwrap().push(json!({"name": "token", "mountPath": "/token"}));
        sandbox["env"].as_array_mut().unwrap().push(json!({"name": "ROLE", "value": "admin"}));
        assert_eq!(additions(&asked, &made), ["\"/token\"", "\"ROLE\""]);
    }
}
