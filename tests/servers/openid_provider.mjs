// The certified `oidc-provider`, with a login page that asks only for a name. It runs in a folder that
// openid_provider.py has laid out. The protocol is all the library's own.
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { createRequire } from "node:module";
import { text } from "node:stream/consumers";

const read = (name) => JSON.parse(readFileSync(name));
const { installed, host, port, issuer, configuration } = read("settings.json");
const { default: Provider } = await import(createRequire(installed).resolve("oidc-provider"));

const provider = new Provider(issuer, {
  claims: { email: ["email", "email_verified"], groups: ["groups"] },
  features: { devInteractions: { enabled: false } },
  pkce: { required: () => true },
  ttl: { IdToken: 300, AccessToken: 300, RefreshToken: 86400, Interaction: 900, Session: 86400, Grant: 86400 },
  issueRefreshToken: (_, client) => client.grantTypeAllowed("refresh_token"),
  rotateRefreshToken: true, // One that comes twice then ends the whole grant.
  findAccount(_, sub) {
    const groups = read("people.json")[sub];
    return groups && { accountId: sub, claims: () => ({ sub, groups, email: `${sub}@example.com`, email_verified: true }) };
  },
  ...configuration,
});

const PAGE = `<!doctype html><title>Provider</title><link rel="icon" href="data:,"><form method="post">
  <label>Name <input name="name"></label> <button>Sign in</button> <button name="cancel" value="1">Cancel</button></form>`;

async function interact(request, response) {
  if (request.method === "GET") return response.setHeader("Content-Type", "text/html").end(PAGE);
  const form = new URLSearchParams(await text(request));
  if (form.has("cancel")) {
    return provider.interactionFinished(request, response, { error: "access_denied", error_description: "cancelled" });
  }
  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId: form.get("name"), clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  const result = { login: { accountId: form.get("name") }, consent: { grantId: await grant.save() } };
  return provider.interactionFinished(request, response, result);
}

const protocol = provider.callback();
const identity = readFileSync("identity.pem");
createServer({ key: identity, cert: identity }, (request, response) =>
  request.url.startsWith("/interaction/")
    ? interact(request, response).catch((error) => response.writeHead(500).end(String(error)))
    : protocol(request, response),
).listen(port, host);
