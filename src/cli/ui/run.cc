#include "cli/ui/run.h"

#include <unistd.h>

#include <utility>

#include "base/file.h"
#include "cli/ui/launcher.h"
#include "cli/ui/site.h"
#include "net/http/http1_server.h"
#include "net/listener.h"
#include "net/socket.h"

namespace postern::ui {
namespace {

constexpr size_t kMostBrowserConnections = 256;

Task<> serveBrowser(Descriptor accepted, const http::Handler& handler) {
  co_await http::serveHttp1(std::make_unique<Socket>(std::move(accepted), Socket::Kind::Tcp),
                            handler, {.stall = 30s});
}

}  // namespace

Task<Result<>> serve(kube::Api& server, Examine examine, Options options) {
  // A wrong address or wrong credentials are better reported here than in a browser.
  if (const auto servers = co_await server.get("/postern/v1/peers"); !servers) {
    if (servers.error().fault != Fault::Unreachable) co_return fail(servers.error());
    co_return servers.error().within("cannot reach the server");
  }
  CO_TRY_ASSIGN(const auto listener, Listener::onTcp({"127.0.0.1", options.port}));
  Site site(server, std::move(examine));
  const http::Handler handler = std::bind_front(&Site::answer, &site);

  // A browser sends the fragment to nobody.
  const std::string address =
      fmt::format("http://{}/#{}", listener->address().text(), site.secret());
  CO_TRY(writeAll(STDOUT_FILENO,
                  fmt::format("The status page is at {}\nWhoever has that address can add, approve "
                              "and revoke nodes, until you press Ctrl-C.\n",
                              address)));
  TaskSet tasks;
  if (options.opensBrowser) tasks.spawn(openInBrowser(address));
  for (;;) {
    Descriptor accepted = co_await listener->accept();
    if (tasks.size() < kMostBrowserConnections)
      tasks.spawn(serveBrowser(std::move(accepted), handler));
  }
}

}  // namespace postern::ui
