//! Which addresses a user's URL may reach.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use remit_core::{Error, Result};
use url::{Host, Url};

use crate::Failure;

const fn v4(a: u8, b: u8, c: u8, bits: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::new(a, b, c, 0), bits)
}

const fn v6(a: u16, b: u16, bits: u8) -> Ipv6Net {
    Ipv6Net::new_assert(Ipv6Addr::new(a, b, 0, 0, 0, 0, 0, 0), bits)
}

/// IANA's special-purpose blocks, multicast and the reserved rest, and Azure's host endpoint, which looks public.
const PRIVATE_V4: [Ipv4Net; 15] = [
    v4(0, 0, 0, 8),
    v4(10, 0, 0, 8),
    v4(100, 64, 0, 10),
    v4(127, 0, 0, 8),
    v4(169, 254, 0, 16),
    v4(172, 16, 0, 12),
    v4(192, 0, 0, 24),
    v4(192, 0, 2, 24),
    v4(192, 88, 99, 24),
    v4(192, 168, 0, 16),
    v4(198, 18, 0, 15),
    v4(198, 51, 100, 24),
    v4(203, 0, 113, 24),
    v4(224, 0, 0, 3),
    Ipv4Net::new_assert(Ipv4Addr::new(168, 63, 129, 16), 32),
];
const GLOBAL_V6: Ipv6Net = v6(0x2000, 0, 3);
/// Inside the global block: protocol assignments (Teredo among them), documentation and 6to4.
const PRIVATE_V6: [Ipv6Net; 4] = [v6(0x2001, 0, 23), v6(0x2001, 0xdb8, 32), v6(0x2002, 0, 16), v6(0x3fff, 0, 20)];
const NAT64: Ipv6Net = v6(0x64, 0xff9b, 96);

/// Whether an address is anything but a public one. An IPv4 address carried in IPv6 is judged as itself.
pub fn is_private(ip: IpAddr) -> bool {
    match ip.to_canonical() {
        IpAddr::V4(ip) => PRIVATE_V4.iter().any(|net| net.contains(&ip)),
        IpAddr::V6(ip) if NAT64.contains(&ip) => is_private(Ipv4Addr::from_bits(ip.to_bits() as u32).into()),
        IpAddr::V6(ip) => !GLOBAL_V6.contains(&ip) || PRIVATE_V6.iter().any(|net| net.contains(&ip)),
    }
}

/// Every public address, and the private ones that the operator allows.
#[derive(Clone, Debug, Default)]
pub struct Addresses {
    networks: Vec<IpNet>,
    /// A name, or with a leading dot every name below it.
    names: Vec<String>,
}

impl Addresses {
    /// Each entry is an address, a network such as `10.0.0.0/8`, a name, or `*.` and a name.
    pub fn new(allow_private_hosts: &[String]) -> Result<Self> {
        let mut allowed = Self::default();
        for entry in allow_private_hosts.iter().map(|entry| entry.trim()) {
            if let Ok(network) = entry.parse() {
                allowed.networks.push(network);
                continue;
            }
            let (dot, host) = entry.strip_prefix("*.").map_or(("", entry), |name| (".", name));
            match (dot, parse_host(host)) {
                (_, Ok(Host::Domain(name))) if !name.contains('*') => allowed.names.push(format!("{dot}{name}")),
                ("", Ok(Host::Ipv4(ip))) => allowed.networks.push(IpAddr::from(ip).into()),
                ("", Ok(Host::Ipv6(ip))) => allowed.networks.push(ip.to_canonical().into()),
                _ => {
                    let problem =
                        format!("{entry:?} is not an address, a network or a host name; leave out any scheme or port");
                    return Err(Error::invalid("allow_private_hosts", problem));
                }
            }
        }
        Ok(allowed)
    }

    /// The addresses of `host` that may be dialled. Dial these and never the name, whose answer can change.
    pub async fn resolve(&self, host: &str, port: u16) -> Result<Vec<SocketAddr>, Failure> {
        let host = parse_host(host).map_err(|cause| Failure::Refused(format!("{host:?} is not a host: {cause}")))?;
        let found: Vec<SocketAddr> = match &host {
            Host::Ipv4(ip) => vec![(*ip, port).into()],
            Host::Ipv6(ip) => vec![(*ip, port).into()],
            Host::Domain(name) => {
                let found = tokio::net::lookup_host((name.as_str(), port)).await;
                found.map_err(|cause| Failure::NotSent(format!("{name} was not found: {cause}")))?.collect()
            }
        };
        let named = matches!(&host, Host::Domain(name) if self.names_host(name));
        let usable: Vec<_> = found.into_iter().filter(|address| named || self.allows(address.ip())).collect();
        if usable.is_empty() { Err(refusal(&host)) } else { Ok(usable) }
    }

    /// Judges a URL whose host is an address, which no resolver will see.
    pub fn check_literal(&self, url: &Url) -> Result<(), Failure> {
        let ip = match url.host() {
            Some(Host::Ipv4(ip)) => IpAddr::from(ip),
            Some(Host::Ipv6(ip)) => IpAddr::from(ip),
            _ => return Ok(()),
        };
        if self.allows(ip) { Ok(()) } else { Err(refusal(&ip)) }
    }

    fn allows(&self, ip: IpAddr) -> bool {
        !is_private(ip) || self.networks.iter().any(|network| network.contains(&ip.to_canonical()))
    }

    fn names_host(&self, name: &str) -> bool {
        self.names.iter().any(|entry| if entry.starts_with('.') { name.ends_with(entry) } else { name == entry })
    }
}

/// One spelling for each host: lower case, no final dot, and `0x7f.1` as the address that it is.
pub(crate) fn parse_host(host: &str) -> Result<Host, url::ParseError> {
    host.parse().map(Host::Ipv6).or_else(|_| Host::parse(host.strip_suffix('.').unwrap_or(host)))
}

fn refusal(host: &impl std::fmt::Display) -> Failure {
    Failure::Refused(format!("{host} is a private address; the operator can allow it in allow_private_hosts"))
}
