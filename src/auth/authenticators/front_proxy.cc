#include "auth/authenticators/authenticators.h"

namespace postern::auth::authenticators {
namespace {

bool isFromFrontProxy(const Attempt& attempt) {
  return !attempt.call.request.headers.get(kFrontProxyHeaders.name).empty() &&
         wallNow() <= attempt.peer().frontProxyUntil;
}

Task<Result<Outcome>> acceptNamedUser(Attempt& attempt) {
  User user = User::fromHeaders(attempt.call.request.headers, kFrontProxyHeaders);
  if (!user.fitsInHeaders()) {
    co_return fail(Fault::Unauthenticated,
                   "the front proxy's headers have a control character or an outer space");
  }
  user.markAuthenticated();
  co_return attempt.accept(Caller::Proof::FrontProxy, std::make_shared<User>(std::move(user)));
}

}  // namespace

const Method kFrontProxy{isFromFrontProxy, acceptNamedUser};

}  // namespace postern::auth::authenticators
