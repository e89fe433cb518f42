//! Servers that close the connections that we keep.

use std::time::Duration;

use crate::site::*;

#[tokio::test]
async fn a_request_that_crosses_the_servers_close_costs_no_try_and_no_back_off() {
    let site =
        Site::start(|hit| if hit.earlier > 0 { Answer::Closing(Vec::new()) } else { links(["/a", "/b"]) })
            .await;
    let frontier = hasty().max_tries(1).max_wait(Duration::from_millis(900));
    let records = run(&seeded(site.crawler(frontier), &[site.url("a.test", "/")]).await).await;
    assert_eq!(records.iter().map(|record| record.status).collect::<Vec<_>>(), [Some(200); 3]);
    assert_eq!(site.paths(), ["/", "/", "/a", "/a", "/b", "/b"]);
}

#[tokio::test]
async fn a_connection_is_not_used_near_the_end_of_its_keep_alive_timeout() {
    for (timeout, earlier) in [(1, 0), (60, 1)] {
        let site =
            Site::start(move |_| response(200, &format!("Keep-Alive: max=9, Timeout={timeout}\r\n"), ""))
                .await;
        let frontier = hasty().delay(Duration::from_millis(600));
        run(&seeded(site.crawler(frontier), &[site.url("a.test", "/")]).await).await;
        assert_eq!(site.hits()[1].earlier, earlier);
    }
}
