#pragma once

namespace postern::cli {

// Has OpenSSL allocate through the recycler, as this program's operator new does. Call it first.
void recycleOpensslMemory();

}  // namespace postern::cli
