#include "collector/wording/context.h"

namespace lockstep {
namespace {

void TellTrustedStep(Writer& out, const Context::Step& spoilt) {
  if (!out.redactor.enabled()) out.finding.last_trusted_step = spoilt.value - 1;
  const std::string first = out.redactor.Counter(spoilt.counter, spoilt.value);
  if (spoilt.value == 0)
    return out.Detail("No step can be trusted: wrong results were handed out from {} on.", first);
  out.Detail("The last step that can be trusted is {}. Use a checkpoint from before {} began.",
             out.redactor.Counter(spoilt.counter, spoilt.value - 1), first);
}

}  // namespace

void WordContext(Writer& out, const Context& context) {
  if (context.spoilt_from) TellTrustedStep(out, *context.spoilt_from);
  if (context.test) {
    out.finding.test = out.redactor.Test(*context.test);
    out.Detail("It arose in the test {}", out.finding.test);
  }
}

}  // namespace lockstep
