// Sends the requests of `fetch` through the proxy, in versions of Node that do not read the proxy's variables.
"use strict";

const http = require("node:http");
const net = require("node:net");
const tls = require("node:tls");

const DISPATCHER = Symbol.for("undici.globalDispatcher.1");

/**
 * Opens a tunnel to a site.
 * @param {{hostname: string, protocol: string, port: string}} site
 * @param {(error: Error | null, socket: net.Socket | null) => void} done
 */
function connect({ hostname, protocol, port }, done) {
  const proxy = new URL(process.env.https_proxy ?? "");
  const isTls = protocol === "https:";
  const login = Buffer.from(`${proxy.username}:${decodeURIComponent(proxy.password)}`).toString("base64");
  const request = http.request({
    host: proxy.hostname.replace(/[[\]]/g, ""),
    port: proxy.port,
    method: "CONNECT",
    path: `${net.isIPv6(hostname) ? `[${hostname}]` : hostname}:${port || (isTls ? 443 : 80)}`,
    headers: { "Proxy-Authorization": `Basic ${login}` },
    agent: false,
  });
  request.on("error", (error) => done(error, null));
  request.on("connect", (response, socket) => {
    if (response.statusCode !== 200) {
      socket.destroy();
      done(new Error(`the proxy answered ${response.statusCode}`), null);
    } else if (isTls) {
      const secure = tls.connect({ socket, host: hostname, servername: net.isIP(hostname) ? undefined : hostname });
      const fail = (/** @type {Error} */ error) => done(error, null);
      secure.once("error", fail);
      secure.once("secureConnect", () => done(null, secure.off("error", fail)));
    } else {
      done(null, socket);
    }
  });
  request.end();
}

const readsTheVariables = process.allowedNodeEnvironmentFlags.has("--use-env-proxy");
if (!readsTheVariables && process.env.https_proxy && typeof Headers === "function") {
  // Node makes its dispatcher when a part of `fetch` is first used.
  new Headers();
  const Agent = Reflect.get(globalThis, DISPATCHER).constructor;
  Reflect.set(globalThis, DISPATCHER, new Agent({ connect }));
}
