#pragma once

#include "kube/cache/collection.h"
#include "kube/cache/event_reader.h"
#include "kube/cache/protobuf.h"
#include "kube/cache/wire.h"

// api_cache/ keeps a node running while its link is down, and makes that link cheap. Its node/ side
// passes each request on as its caller's, and keeps the answer to give again offline. The requests
// travel on the tunnel, where the server/ side leaves out what the node already has.
namespace postern::api_cache {

namespace protobuf = kube::cache::protobuf;

using kube::cache::Collection;
using kube::cache::contentTypeOf;
using kube::cache::digestOfItem;
using kube::cache::Document;
using kube::cache::Encoding;
using kube::cache::encodingOf;
using kube::cache::Event;
using kube::cache::EventReader;
using kube::cache::Item;
using kube::cache::ItemPool;
using kube::cache::kLargestAnswer;
using kube::cache::kProtobufMagic;
using kube::cache::List;
using kube::cache::Object;
using kube::cache::SharedItem;
using kube::cache::Type;

}  // namespace postern::api_cache
