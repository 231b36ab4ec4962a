// Calls to `postern ui`, which passes them on to the server.

// The secret leaves the address bar for storage that belongs to this tab and this port alone.
function takeSecret() {
  const secret = location.hash.slice(1);
  if (/^[0-9a-f]{32}$/.test(secret) && secret !== sessionStorage.getItem("secret")) {
    sessionStorage.clear(); // It may be another cluster's.
    sessionStorage.setItem("secret", secret);
  }
  if (location.hash) history.replaceState(null, "", location.pathname + location.search);
}
takeSecret();
addEventListener("hashchange", takeSecret);

// `status` is 0 if `postern ui` itself did not answer.
class Failure extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

// With a body it is a POST.
export async function call(path, body, patience = 40000) {
  let response, answer;
  try {
    response = await fetch(`/api/${path}`, {
      method: body ? "POST" : "GET",
      headers: { authorization: `Bearer ${sessionStorage.getItem("secret")}` },
      body: body && JSON.stringify(body),
      signal: AbortSignal.timeout(patience),
    });
    answer = await response.json();
  } catch {
    throw new Failure(0, "`postern ui` does not answer. Start it again, and open its new address");
  }
  if (!response.ok) throw new Failure(response.status, answer.message);
  return answer;
}
