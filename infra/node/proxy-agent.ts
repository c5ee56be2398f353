import type { Agent, AgentOptions } from "node:http";
import { HttpsProxyAgent } from "https-proxy-agent";
import { SocksProxyAgent } from "socks-proxy-agent";

export function proxyAgent(url: string, options: AgentOptions): Agent {
  return new (url.startsWith("socks") ? SocksProxyAgent : HttpsProxyAgent)(url, options);
}
