//! The classifier alone: nothing here opens a socket.

use remit_connect::{Addresses, Failure, is_private};

#[test]
fn only_public_addresses_are_public() {
    let private = "0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.1 127.9.9.9 169.254.0.1 172.16.0.1 172.31.255.255 192.168.1.1 \
        198.18.0.1 224.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:127.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 \
        2001::1 2001:db8::1 2002:a00:1::1 fc00::1 fd00::1 fe80::1 fec0::1 ff02::1";
    let public = "9.255.255.255 11.0.0.1 100.128.0.1 172.15.0.1 172.32.0.1 223.0.0.1 ::ffff:11.0.0.1 \
        64:ff9b::11.0.0.1 2001:200::1 2a00::1";
    for (list, expected) in [(private, true), (public, false)] {
        for ip in list.split_whitespace() {
            assert_eq!(is_private(ip.parse().unwrap()), expected, "{ip}");
        }
    }
}

#[tokio::test]
async fn every_spelling_of_an_address_is_judged_as_that_address() {
    let allowed = Addresses::new(&["127.0.0.1".to_owned()]).unwrap();
    for host in ["127.0.0.1", "127.0.0.1.", "127.1", "0x7f.1", "2130706433", "[::ffff:127.0.0.1]", "LocalHost"] {
        std::assert_matches!(Addresses::default().resolve(host, 80).await, Err(Failure::Refused(_)), "{host}");
        let found = allowed.resolve(host, 80).await.unwrap();
        assert!(found.iter().all(|address| address.ip().to_canonical().to_string() == "127.0.0.1"), "{host}");
    }
}

#[tokio::test]
async fn an_entry_allows_only_what_it_names() {
    let allowed = Addresses::new(&[" 10.1.0.0/16".to_owned(), "LOCALHOST".to_owned(), "fd00::1".to_owned()]).unwrap();
    for (host, usable) in
        [("10.1.2.3", true), ("10.2.0.1", false), ("localhost", true), ("127.0.0.1", false), ("[fd00::1]", true)]
    {
        assert_eq!(allowed.resolve(host, 80).await.is_ok(), usable, "{host}");
    }
    for entry in ["", "*", "http://wiki", "127.0.0.1:8080", "10.0.0.0/40", "*.10.0.0.1"] {
        assert!(Addresses::new(&[entry.to_owned()]).unwrap_err().message.contains("allow_private_hosts"), "{entry}");
    }
}
