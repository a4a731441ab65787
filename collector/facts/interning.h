// Stores once what all ranks share, so that equal values compare by address.
#pragma once

#include <vector>

#include "collector/model/model.h"

namespace lockstep {

Interned<Frame> Intern(Model& model, Frame frame);
Interned<Site> Intern(Model& model, std::vector<Interned<Frame>> frames);
Interned<CallSpec> Intern(Model& model, CallSpec spec);
Stack MakeStack(Interned<Site> site, std::vector<Label> labels);

}  // namespace lockstep
