//! Sites that say no.

use std::time::Duration;

use polite_crawler::polite_frontier::Hold;

use crate::site::*;

#[tokio::test]
async fn a_challenge_page_backs_the_host_off_and_is_never_followed() {
    let challenge = "<meta http-equiv=refresh content='0;/pass'><script id=anubis_challenge></script>";
    for (challenged, hold, paths) in [("/", Hold::Challenge, &["/"][..]), ("/robots.txt", Hold::Embargo, &[])]
    {
        let site = Site::start(move |hit| html(if hit.path == challenged { challenge } else { "" })).await;
        let frontier = hasty().delay(Duration::from_millis(1)).max_wait(Duration::from_millis(500));
        let crawler =
            seeded(site.crawler(frontier), &[site.url("a.test", "/"), site.url("a.test", "/other")]).await;
        assert!(run(&crawler).await.is_empty());
        assert_eq!(crawler.frontier().host("a.test").await.unwrap().unwrap().hold, Some(hold));
        assert_eq!(site.paths(), paths);
    }
}
