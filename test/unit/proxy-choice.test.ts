import { expect, it } from "vitest";
import { proxyFor } from "../../shared/kube/access/kubeconfig.js";

it.each([
  ["https://a.example", "", true],
  ["http://a.example", "", false],
  ["https://localhost:6443", "", false],
  ["https://127.0.0.2", "", false],
  ["https://[::1]", "", false],
  ["https://a.example", "*", false],
  ["https://a.example", "b.example, A.Example", false],
  ["https://x.a.example", "a.example", false],
  ["https://xa.example", "a.example", true],
  ["https://a.example", ".a.example", true],
  ["https://x.a.example", "*.a.example", false],
  ["https://a.example", "a.example:443", false],
  ["https://a.example", "a.example:6443", true],
  ["https://10.96.0.1", "10.96.0.0/12", false],
  ["https://10.128.0.1", "10.96.0.0/12,10.0.0.0/99,0.1", true],
  ["https://10.0.0.1:6443", "10.0.0.1:6443", false],
  ["https://[fd00::1]", "fd00::/8", false],
  ["https://[fd00::1]", "[fd00:0::1]:443", false],
])("%s with NO_PROXY=%s goes through the proxy: %s", (server, no_proxy, proxied) => {
  expect(proxyFor(new URL(server), { HTTPS_PROXY: "proxy.test:3128", no_proxy })).toBe(
    proxied ? "http://proxy.test:3128" : undefined,
  );
});
