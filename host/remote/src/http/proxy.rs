//! The proxy for an address. ureq's own choice prefers `all_proxy`, and passes a SOCKS proxy by.

use ureq::{Proxy, ProxyProtocol};
use url::Url;

use super::Failure;
use crate::variable;

pub fn for_url(url: &Url) -> Result<Option<Proxy>, Failure> {
    let names = [format!("{}_proxy", url.scheme()), "all_proxy".into()];
    let given =
        names.iter().find_map(|name| variable(name).or_else(|| variable(&name.to_uppercase())));
    // Only a proxy from the environment knows of `no_proxy`.
    let is_exempt = Proxy::try_from_env().zip(url.as_str().parse().ok());
    let is_exempt = is_exempt.is_some_and(|(any, uri)| any.is_no_proxy(&uri));
    let Some(given) = given.filter(|_| !is_exempt) else { return Ok(None) };
    match Proxy::new(&given) {
        Ok(proxy) if matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https) => {
            Ok(Some(proxy))
        }
        _ => Err(Failure::new(format!("the proxy is no HTTP proxy; set {} to one", names[0]))),
    }
}
