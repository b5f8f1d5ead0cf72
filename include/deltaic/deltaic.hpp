/// Deltaic keeps SQL results current for the price of the change. Start at `deltaic::Store::open`.
#pragma once

#include "deltaic/arrow.hpp"
#include "deltaic/builder.hpp"
#include "deltaic/cell_visitor.hpp"
#include "deltaic/chain.hpp"
#include "deltaic/connector.hpp"
#include "deltaic/error.hpp"
#include "deltaic/function.hpp"
#include "deltaic/metrics.hpp"
#include "deltaic/pipeline.hpp"
#include "deltaic/query.hpp"
#include "deltaic/restore.hpp"
#include "deltaic/result.hpp"
#include "deltaic/server.hpp"
#include "deltaic/store.hpp"
#include "deltaic/subscription.hpp"
#include "deltaic/text.hpp"
