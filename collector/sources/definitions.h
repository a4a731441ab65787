#pragma once

#include <vector>

#include "collector/model/model.h"
#include "proto/lockstep.pb.h"

// Turns the stream's definitions into the model's values, which all ranks share.
namespace lockstep {

Interned<Frame> InternFrame(Model& model, const pb::Frame& frame);
Interned<Site> InternSite(Model& model, std::vector<Interned<Frame>> frames);
Interned<CallSpec> InternSpec(Model& model, const pb::CallKind& kind, const Interned<Site>& site);
Stack InternStack(Model& model, const pb::Stack& stack);

}  // namespace lockstep
