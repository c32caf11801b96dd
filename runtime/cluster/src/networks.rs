//! The addresses at which nodes may find this machine, with those of its fastest network first.

use std::net::IpAddr;

/// The kernel's type for IP over InfiniBand, and the speed to assume where an old driver tells none.
const INFINIBAND: (u32, u32) = (32, 40_000);

pub fn own_addresses() -> Vec<String> {
    in_order(rustix::system::uname().nodename().to_string_lossy().into_owned(), addresses_by_speed())
}

/// Each with its speed in megabits a second, if that is known.
pub fn addresses_by_speed() -> Vec<(IpAddr, Option<u32>)> {
    let interfaces = if_addrs::get_if_addrs().unwrap_or_default();
    let usable = interfaces.iter().filter(|interface| !interface.is_link_local());
    sorted(usable.map(|interface| (interface.ip(), megabits(&interface.name))).collect())
}

fn sorted(mut addresses: Vec<(IpAddr, Option<u32>)>) -> Vec<(IpAddr, Option<u32>)> {
    addresses.sort_by_key(|&(address, speed)| {
        (std::cmp::Reverse(speed), address.is_loopback(), address.is_ipv6())
    });
    addresses
}

fn megabits(interface: &str) -> Option<u32> {
    let number = |file| {
        std::fs::read_to_string(format!("/sys/class/net/{interface}/{file}")).ok()?.trim().parse().ok()
    };
    number("speed").or((number("type") == Some(INFINIBAND.0)).then_some(INFINIBAND.1))
}

/// The machine's name usually stands for its slowest network, but also reaches it where its own addresses do not.
fn in_order(name: String, addresses: Vec<(IpAddr, Option<u32>)>) -> Vec<String> {
    let slowest = addresses.iter().filter_map(|&(_, speed)| speed).min();
    let mut ordered = Vec::from_iter(addresses.iter().map(|(address, _)| address.to_string()));
    ordered.insert(addresses.partition_point(|&(_, speed)| speed > slowest), name);
    ordered
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_faster_networks_come_before_the_name() {
        let order = |addresses: &[(&str, Option<u32>)]| {
            in_order(
                "head".into(),
                sorted(addresses.iter().map(|&(text, speed)| (text.parse().unwrap(), speed)).collect()),
            )
        };
        let (loopback, ethernet) = (("127.0.0.1", None), ("10.0.0.1", Some(1000)));
        assert_eq!(order(&[loopback, ethernet]), ["head", "10.0.0.1", "127.0.0.1"]);
        assert_eq!(
            order(&[loopback, ethernet, ("10.1.0.1", Some(100_000))]),
            ["10.1.0.1", "head", "10.0.0.1", "127.0.0.1"]
        );
    }
}
