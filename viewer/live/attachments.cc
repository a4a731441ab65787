#include "viewer/live/attachments.h"

#include "viewer/console/serving/service.h"
#include "viewer/operators/hooks.h"
#include "viewer/operators/metrics_server.h"

namespace lockstep {

std::vector<std::unique_ptr<Attachment>> MakeAttachments(const OperatorOptions& options) {
  std::vector<std::unique_ptr<Attachment>> attachments;
  attachments.push_back(MakeConsoleService());
  if (options.hook_command) attachments.push_back(std::make_unique<Hooks>(*options.hook_command));
  if (options.metrics_address) attachments.push_back(MakeMetricsServer(*options.metrics_address));
  return attachments;
}

}  // namespace lockstep
