#include "async/cross_loop.h"

namespace postern {

detail::RemoteTask::RemoteTask(Loop& loop, Task<> task)
    : loop_(loop), task_(std::make_shared<Task<>>(std::move(task))) {
  loop_.post([started = task_] { started->start(); });
}

detail::RemoteTask::~RemoteTask() {
  loop_.post([task = std::move(task_)] { *task = {}; });
}

}  // namespace postern
